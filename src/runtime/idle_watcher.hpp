#pragma once

#include <chrono>
#include <optional>
#include <span>
#include <vector>

#include "backend/host/system_memory.hpp"
#include "system/host_memory.hpp"
#include "system/outside_growth.hpp"
#include "runtime/device_pool.hpp"
#include "runtime/idle_decay.hpp"

namespace ullage::detail {

/// Gives idle pages back when someone else needs the memory: as the rest of the process grows, and
/// when the container or the machine runs short. Nothing announces either, so it polls.
///
/// The kernel can take a job's idle pages by itself, but until it does they count in the resident
/// size. So those also go when other processes of the job grow, and when they stay idle.
class IdleWatcher {
 public:
  static constexpr Bytes kLeastWorthWatching = 16 * kMiB;

  explicit IdleWatcher(HostMemoryReader reader = HostMemoryReader()) : reader_(std::move(reader)) {}

  /// Looks once. Returns how long to wait before the next look, or nothing if it is time to stop.
  std::optional<std::chrono::microseconds> look(std::span<DevicePool* const> pools) noexcept;

 private:
  /// Returns whether to go on.
  bool tend(std::span<DevicePool* const> pools);

  void tend_jobs_pool(DevicePool& pool, std::chrono::steady_clock::time_point now);

  /// Reads `process_`, and returns how much the pools held at that moment.
  Bytes take_reading(std::span<DevicePool* const> pools);

  os::ProcessMemoryGauge gauge_;
  os::ProcessMemory process_;
  HostMemoryReader reader_;
  OutsideGrowth growth_;
  IdleDecay decay_;
  std::vector<PoolEngine::Stillness> stillness_;
  std::chrono::steady_clock::time_point next_slow_check_;
};

}  // namespace ullage::detail
