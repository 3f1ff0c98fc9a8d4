#pragma once

#include <optional>
#include <string_view>

#include "core/range.hpp"
#include "pool/budget.hpp"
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
  Limit limit{};  ///< The one that bound it, if any did.
  Statistics statistics{};
  std::optional<Shortage> of_spill{};  ///< If the next tier was tried too.
};

/// One word for what ran out, as stored in traces.
inline std::string_view cause_of(const Refusal& refusal) noexcept {
  if (refusal.of_spill) {
    return refusal.of_spill->kind == Shortage::Kind::budget ? "spill-limit" : "next-tier";
  }
  switch (refusal.shortage.kind) {
    case Shortage::Kind::budget:
      return "budget";
    case Shortage::Kind::device:
    case Shortage::Kind::block_size:
    case Shortage::Kind::fault:
      return "device";
    case Shortage::Kind::address_space:
      return "address-space";
    case Shortage::Kind::records:
      break;
  }
  return "records";
}

enum class FreeOutcome {
  freed,
  foreign,   ///< The address is not the pool's.
  not_live,  ///< It is the pool's, but that block has been freed.
  interior,  ///< It is inside a live block, past its start.

  bad_stream,  ///< The stream cannot be used, so the block is still live.
  no_records,  ///< The heap had no room to note what it must wait for, so the block is still live.
};

}  // namespace ullage::detail
