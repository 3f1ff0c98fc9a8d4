#include "runtime/idle_watcher.hpp"

#include <algorithm>
#include <utility>

namespace ullage::detail {
namespace {

using namespace std::chrono_literals;

constexpr auto kSteadyAfter = 250ms;

constexpr auto kLedgerPeriod = 250ms;

/// The machine or container is short when less than this fraction of it is available.
constexpr Bytes kTotalPerSpareByte = 10;

/// A process fills new memory at about 4 MiB a millisecond, so this lets it outgrow its peak by
/// about 3% unnoticed. Looking more often would take time from the job's own threads.
std::chrono::microseconds pause_for(const os::ProcessMemory& process) noexcept {
  constexpr Bytes kResidentPerMicrosecond = 128 * kKiB;
  const std::chrono::microseconds pause(process.resident() / kResidentPerMicrosecond);
  return std::clamp<std::chrono::microseconds>(pause, 4ms, 50ms);
}

}  // namespace

std::optional<std::chrono::microseconds> IdleWatcher::look(
    std::span<DevicePool* const> pools) noexcept {
  const Clock::time_point now = Clock::now();
  try {
    const Reading reading = take_reading(pools);
    if (reading.in_pools < kLeastWorthWatching) {
      return std::nullopt;
    }
    if (std::exchange(last_reading_, reading) != reading) {
      last_change_ = now;
      has_looked_since_change_ = false;
    }

    Bytes wanted = growth_.observe(reading.process, reading.in_pools);
    wanted = std::max(wanted, shortage_elsewhere(now));
    for (DevicePool* pool : pools) {
      wanted = wanted == 0 ? 0 : excess_over(wanted, pool->engine().shed(wanted));
    }
    look_for_sparse_pages(pools, now);
  } catch (const std::bad_alloc&) {
    // The heap is full, which is the best reason of all to give pages back.
    stillness_.clear();
    for (DevicePool* pool : pools) {
      pool->engine().shed(kUnlimited);
    }
  }
  return pause_for(last_reading_.process);
}

IdleWatcher::Reading IdleWatcher::take_reading(std::span<DevicePool* const> pools) {
  // A page in mid-move is mapped twice, and would look like growth.
  Reading reading;
  for (DevicePool* pool : pools) {
    reading.in_pools += stillness_.emplace_back(pool->engine().hold_pages_still()).resident;
  }
  reading.process = gauge_.read().value_or(os::ProcessMemory{});
  stillness_.clear();
  return reading;
}

Bytes IdleWatcher::shortage_elsewhere(Clock::time_point now) {
  if (now < next_ledger_reading_) {
    return 0;
  }
  next_ledger_reading_ = now + kLedgerPeriod;
  const HostMemory host = ledger_.read().value_or(HostMemory{});
  return excess_over(host.total / kTotalPerSpareByte, host.available);
}

void IdleWatcher::look_for_sparse_pages(std::span<DevicePool* const> pools, Clock::time_point now) {
  // Pages that are still being filled would look sparse.
  if (now - last_change_ < kSteadyAfter || std::exchange(has_looked_since_change_, true)) {
    return;
  }
  for (DevicePool* pool : pools) {
    pool->look_for_sparse_pages();
  }
}

}  // namespace ullage::detail
