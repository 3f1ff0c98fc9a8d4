#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "core/spin_lock.hpp"
#include "placement/placement.hpp"

namespace ullage::detail {

/// Some addresses and the blocks in them. No page is ever shared between two arenas.
struct Arena {
  explicit Arena(Bytes granule) : placement(granule) {}

  /// False only if `address` was never here. It needs no lock, so a free can skip other arenas.
  [[nodiscard]] bool may_hold(Address address) const noexcept {
    return lowest.load(std::memory_order_relaxed) <= address &&
           address < highest.load(std::memory_order_relaxed);
  }

  Span& add_addresses(Range range) {
    lowest = std::min(lowest.load(), range.begin);
    highest = std::max(highest.load(), range.end);
    return placement.add_vacant(range);
  }

  std::atomic<Address> lowest = kUnlimited;
  std::atomic<Address> highest = 0;

  /// Guards everything below. It starts a new cache line, because any thread reads the above.
  alignas(64) SpinLock lock;

  Bytes live_bytes = 0;

  /// How far `live_bytes` may rise on the hot path. See live_peak.hpp.
  Bytes live_allowance = 0;
  Bytes highest_allowance = 0;

  /// Whether a block's pages go back as soon as it is freed.
  [[nodiscard]] bool gives_back(const Span& block) const noexcept {
    return is_crowding || block.serial <= last_shared_serial;
  }

  /// Idle pages could make a `malloc` fail, sooner than anyone could notice and give them back.
  bool is_crowding = false;

  /// Blocks up to this serial share their pages with another process, since a fork. Writing to a
  /// shared huge page copies it in small pieces, which costs far more than a new one.
  std::uint64_t last_shared_serial = 0;

  Placement placement;
};

using Arenas = std::vector<std::unique_ptr<Arena>>;

}  // namespace ullage::detail
