#pragma once

#include <map>

#include "core/range.hpp"
#include "ullage/result.hpp"

namespace ullage::detail {

/// The host's addresses that one back end holds. Each range has a readable guard page on either
/// side, because vector kernels read a few bytes past a block, and under `malloc` they can.
class Reservations {
 public:
  /// Takes `size` vacant bytes that begin at a multiple of `alignment`.
  Result<Address> take(Bytes size, Bytes alignment);

  /// Gives back any part of a range, and keeps guard pages for what is left.
  Status release(Range range);

 private:
  std::map<Address, Address> begins_by_end_;
};

}  // namespace ullage::detail
