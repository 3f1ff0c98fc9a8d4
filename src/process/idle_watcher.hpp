#pragma once

#include <algorithm>
#include <chrono>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "backend/host/system_memory.hpp"
#include "process/device_pool.hpp"
#include "system/host_memory.hpp"
#include "system/outside_growth.hpp"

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

class Job;

/// Gives idle pages back when someone else needs the memory: as the rest of the process grows, and
/// when the container or the machine runs short. Nothing announces either, so it polls.
///
/// The kernel can take a job's idle pages by itself, but until it does they count in the resident
/// size. So those also go when other processes of the job grow, and when they stay idle.
class IdleWatcher {
 public:
  static constexpr Bytes kLeastWorthWatching = 16 * kMiB;

  explicit IdleWatcher(HostMemoryReader reader = HostMemoryReader()) : reader_(std::move(reader)) {}

  /// Returns how long to wait before the next poll, or nothing if it is time to stop.
  std::optional<std::chrono::microseconds> poll(std::span<DevicePool* const> pools) noexcept;

 private:
  /// Returns whether to go on.
  bool shed_what_others_need(std::span<DevicePool* const> pools);

  void shed_jobs_idle_pages(Job& job, std::chrono::steady_clock::time_point now);

  /// Reads `process_`, and returns how much the pools held at that moment.
  Bytes take_reading(std::span<DevicePool* const> pools);

  os::ProcessMemoryGauge gauge_;
  os::ProcessMemory process_;
  HostMemoryReader reader_;
  OutsideGrowth growth_;
  IdleDecay decay_;
  std::vector<PoolCore::BackendLock> backends_;
  std::chrono::steady_clock::time_point next_slow_check_;
};

}  // namespace ullage::detail
