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
    records,  ///< The heap had no room for the pool's own bookkeeping.
  };

  Kind kind = Kind::budget;
  Bytes budget_needed = 0;  ///< For `budget`: the least that would have held this request.
  std::optional<Error> driver_error{};
};

/// A request that the pool could not meet, and its figures at that moment.
struct Refusal {
  Bytes requested = 0;
  Shortage shortage;
  Statistics statistics;
};

enum class FreeOutcome {
  freed,
  foreign,   ///< The address is not the pool's.
  not_live,  ///< It is the pool's, but that block has been freed.
  interior,  ///< It is inside a live block, past its start.
};

}  // namespace ullage::detail
