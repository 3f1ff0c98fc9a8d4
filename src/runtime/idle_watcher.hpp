#pragma once

#include <chrono>
#include <optional>
#include <span>
#include <vector>

#include "backend/host/system_memory.hpp"
#include "ledger/host_memory.hpp"
#include "ledger/outside_growth.hpp"
#include "runtime/device_pool.hpp"

namespace ullage::detail {

/// Gives idle pages back when someone else needs the memory: as the rest of the process grows, and
/// when the container or the machine runs short. Nothing announces either, so it polls.
class IdleWatcher {
 public:
  static constexpr Bytes kLeastWorthWatching = 16 * kMiB;

  explicit IdleWatcher(HostLedger ledger = HostLedger()) : ledger_(std::move(ledger)) {}

  /// Looks once. Returns how long to wait before the next look, or nothing if the pools hold too
  /// little to be worth one.
  std::optional<std::chrono::microseconds> look(std::span<DevicePool* const> pools) noexcept;

 private:
  using Clock = std::chrono::steady_clock;

  struct Reading {
    os::ProcessMemory process;
    Bytes in_pools = 0;

    friend bool operator==(const Reading&, const Reading&) = default;
  };

  Reading take_reading(std::span<DevicePool* const> pools);
  Bytes shortage_elsewhere(Clock::time_point now);
  void look_for_sparse_pages(std::span<DevicePool* const> pools, Clock::time_point now);

  os::ProcessMemoryGauge gauge_;
  HostLedger ledger_;
  OutsideGrowth growth_;
  std::vector<PoolEngine::Stillness> stillness_;

  Reading last_reading_;
  Clock::time_point last_change_;
  Clock::time_point next_ledger_reading_;
  bool has_looked_since_change_ = false;
};

}  // namespace ullage::detail
