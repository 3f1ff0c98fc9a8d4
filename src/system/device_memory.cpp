#include "system/device_memory.hpp"

#include <algorithm>

namespace ullage::detail {

DeviceMemory account_for(const DriverFigures& driver, const OwnMemory& own,
                         const std::optional<HostMemory>& host) {
  DeviceMemory memory;
  memory.total_bytes = host ? std::min(driver.total, host->total) : driver.total;
  memory.live_bytes = own.live;
  memory.idle_bytes = own.resident - own.live;

  // A figure below what our own pools hold is not this process's.
  const bool knows_process = driver.this_process && *driver.this_process >= own.resident;
  const Bytes ours = knows_process ? *driver.this_process : own.resident;
  if (knows_process) {
    memory.rest_of_process_bytes = ours - own.resident;
  }

  // On unified memory the driver takes the page cache for used, and knows of no container.
  const std::optional<Bytes> free = host ? std::min(excess_over(host->available, own.untouched),
                                                    driver.driver_share.value_or(kUnlimited))
                                         : driver.free;
  if (free) {
    memory.free_bytes = std::min(*free, excess_over(memory.total_bytes, ours));
  }
  // Where a device may use only part of the host's memory, the remainder says nothing of others.
  const bool is_a_part = host && memory.total_bytes < host->total;
  if (free && knows_process && ours <= memory.total_bytes && !is_a_part) {
    memory.other_processes_bytes = memory.total_bytes - ours - *memory.free_bytes;
  }
  return memory;
}

Bytes total_memory(const DeviceCapacity& capacity, const std::optional<HostMemory>& host) noexcept {
  return host ? std::min(capacity.total_bytes, host->total) : capacity.total_bytes;
}

Bytes free_memory(const DeviceCapacity& capacity, Bytes reserved,
                  const std::optional<HostMemory>& host) noexcept {
  const Bytes total = total_memory(capacity, host);
  const Bytes unreserved = excess_over(total, reserved);
  if (host) {
    return std::min({host->available, unreserved, capacity.allowance_bytes.value_or(kUnlimited)});
  }
  return std::min(capacity.free_bytes.value_or(unreserved), total);
}

}  // namespace ullage::detail
