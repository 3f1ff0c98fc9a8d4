#pragma once

#include <random>

#include "core/bytes.hpp"

namespace ullage::testing {

/// A budget under which the history below makes every kind of back-end call.
inline constexpr detail::Bytes kBusyBudget = 24 * detail::kMiB;

/// The same allocations, frees and trims every time.
template <typename Allocate, typename Free, typename Trim>
void play_busy_history(Allocate allocate, Free free, Trim trim) {
  using detail::kKiB;
  std::mt19937 random(7);
  for (int step = 1; step <= 90; ++step) {
    if (step % 40 == 0) {
      trim();
    } else if (random() % 5 < 2) {
      free(random());
    } else {
      const detail::Bytes largest = random() % 3 == 0 ? 900 * kKiB : 7000 * kKiB;
      allocate(1 + random() % largest);
    }
  }
}

}  // namespace ullage::testing
