#pragma once

#include <algorithm>
#include <chrono>
#include <utility>

#include "core/bytes.hpp"

namespace ullage::detail {

/// Finds how much of a pool has been idle for a while, from a series of readings.
class IdleDecay {
 public:
  /// Longer than most training steps, which need their pages again.
  static constexpr std::chrono::seconds kPeriod{3};

  /// At the end of each period, returns what was idle all through it. Otherwise 0.
  Bytes observe(std::chrono::steady_clock::time_point now, Bytes idle) noexcept {
    least_idle_ = std::min(least_idle_, idle);
    if (now < period_end_) {
      return 0;
    }
    period_end_ = now + kPeriod;
    return std::exchange(least_idle_, kUnlimited);
  }

 private:
  std::chrono::steady_clock::time_point period_end_;
  Bytes least_idle_ = 0;
};

}  // namespace ullage::detail
