#pragma once

#include <chrono>
#include <optional>
#include <span>
#include <vector>

#include "backend/host/system_memory.hpp"
#include "ledger/host_memory.hpp"
#include "ledger/outside_growth.hpp"
#include "runtime/device_pool.hpp"
#include "runtime/run_observer.hpp"

namespace ullage::detail {

/// Gives idle pages back when someone else needs the memory: as the rest of the process grows, and
/// when the container or the machine runs short. Nothing announces either, so it polls.
class IdleWatcher {
 public:
  static constexpr Bytes kLeastWorthWatching = 16 * kMiB;

  explicit IdleWatcher(HostLedger ledger = HostLedger()) : ledger_(std::move(ledger)) {}

  /// Looks once. Returns how long to wait before the next look, or nothing if it is time to stop.
  std::optional<std::chrono::microseconds> look(std::span<DevicePool* const> pools) noexcept;

 private:
  /// Returns whether to go on.
  bool tend(std::span<DevicePool* const> pools);

  /// Reads `process_`, and returns how much the pools held at that moment.
  Bytes take_reading(std::span<DevicePool* const> pools);

  os::ProcessMemoryGauge gauge_;
  os::ProcessMemory process_;
  HostLedger ledger_;
  OutsideGrowth growth_;
  RunObserver run_observer_;
  std::vector<PoolEngine::Stillness> stillness_;
  std::chrono::steady_clock::time_point next_slow_check_;
};

}  // namespace ullage::detail
