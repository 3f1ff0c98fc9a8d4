// What only the host's pools do: living with the rest of the process, and with its forks.

#include "backend/host/host_backend.hpp"
#include "backend/host/system_memory.hpp"
#include "runtime/device_pool.hpp"

namespace ullage::detail {

void DevicePool::note_attributes(Address address) noexcept {
  for (const Range reserved : reporter_->counters().addresses.ranges) {
    if (reserved.contains(address)) {
      static_cast<HostBackend&>(source()).pages().note_foreign_attributes();
    }
  }
}

Bytes DevicePool::bytes_present() {
  Bytes present = 0;
  for (const ResidentRun& run : engine_.resident_runs()) {
    present += run.is_away ? 0 : os::bytes_present(run.range);
  }
  return present;
}

void DevicePool::measure_presence() noexcept {
  // It walks the pool's pages, so it waits until the process has a clearly higher peak.
  const std::uint64_t record = os::resident_record();
  const std::uint64_t earlier = record_when_measured_;
  if (record <= earlier + earlier / 256 || !os::reports_presence()) {
    return;
  }
  record_when_measured_ = record;
  try {
    reporter_->note_present(bytes_present());
  } catch (const std::bad_alloc&) {
    // The command's own samples remain.
  }
}

Status DevicePool::make_room_on_host(Bytes size) {
  if (check_host_has_room(size)) {
    return {};
  }
  engine_.trim();
  return check_host_has_room(size);
}

void DevicePool::tend_spill(Bytes available, Bytes writable) {
  const Bytes under_data_limit = excess_over(os::data_limit().value_or(kUnlimited), writable);
  follower_->note_room(std::min(available, under_data_limit));
  engine_.release_unused_spill();
  const PoolEngine::Stillness still = engine_.hold_pages_still();
  next_tier_->note_available(available);
}

void DevicePool::before_fork() noexcept {
  if (reporter_) {
    measure_presence();
  }
  engine_.before_fork();
  if (FileBackend* file = spill_file()) {
    file->before_fork();
  }
  if (reporter_) {
    reporter_->before_fork();
  }
}

void DevicePool::after_fork(bool in_child) noexcept {
  if (reporter_) {
    reporter_->after_fork();
  }
  if (FileBackend* file = spill_file()) {
    file->after_fork(in_child);
  }
  engine_.after_fork();
  if (in_child) {
    const Statistics inherited = engine_.statistics();
    inherited_live_ = inherited.live_bytes;
    if (reporter_) {
      reporter_->after_fork_in_child(inherited);
      engine_.restart_peak();
      record_when_measured_ = 0;
    }
  }
}

}  // namespace ullage::detail
