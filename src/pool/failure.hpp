#pragma once

#include <optional>

#include "core/range.hpp"
#include "ullage/error.hpp"
#include "ullage/statistics.hpp"

// The pool reports failures as data. The advise layer puts them into words.

namespace ullage::detail {

/// What ran out.
struct Shortage {
  enum class Kind {
    budget,
    device,
    address_space,
    block_size,  ///< The device has no allocation that large.
    records,     ///< There was no room for the pool's own bookkeeping.
    fault,       ///< Not memory at all: `driver_error` is the whole story.
  };

  Kind kind = Kind::budget;
  Bytes budget_needed = 0;  ///< For `budget`: the least that would have held this request.
  Bytes largest_block = 0;  ///< For `block_size`.
  std::optional<Error> driver_error{};

  /// Whether it would be short even with all of the pool's unused memory, so that waiting is
  /// futile.
  bool is_certain = false;
};

/// A back end's error is a shortage only if it says so.
inline Shortage shortage_of(Shortage::Kind kind, const Error& error) {
  const bool is_shortage = error.code() == ErrorCode::out_of_memory;
  return {.kind = is_shortage ? kind : Shortage::Kind::fault, .driver_error = error};
}

/// A request that the pool could not meet, and its figures at that moment.
struct Refusal {
  Bytes requested = 0;
  Shortage shortage;
  Statistics statistics;
  std::optional<Shortage> of_spill{};  ///< If the next tier was tried too.
};

enum class FreeOutcome {
  freed,
  foreign,   ///< The address is not the pool's.
  not_live,  ///< It is the pool's, but that block has been freed.
  interior,  ///< It is inside a live block, past its start.

  // After these two, the block is still live.
  bad_stream,
  no_records,  ///< The heap had no room to note what the block must wait for.
};

}  // namespace ullage::detail
