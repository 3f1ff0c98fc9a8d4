#include <mach/mach.h>
#include <sys/sysctl.h>

#include <algorithm>

#include "system/host_memory.hpp"

namespace ullage::detail {
namespace {

std::optional<Bytes> installed_memory() noexcept {
  Bytes total = 0;
  std::size_t size = sizeof total;
  if (::sysctlbyname("hw.memsize", &total, &size, nullptr, 0) != 0) {
    return std::nullopt;
  }
  return total;
}

std::optional<Bytes> available_memory(host_t host) noexcept {
  // The kernel's own page, which under Rosetta is not the process's.
  vm_size_t page = 0;
  vm_statistics64_data_t pages{};
  mach_msg_type_number_t count = HOST_VM_INFO64_COUNT;
  if (::host_page_size(host, &page) != KERN_SUCCESS ||
      ::host_statistics64(host, HOST_VM_INFO64, reinterpret_cast<host_info64_t>(&pages), &count) !=
          KERN_SUCCESS) {
    return std::nullopt;
  }
  // The free count already includes speculative pages.
  return (Bytes{pages.free_count} + pages.inactive_count) * page;
}

}  // namespace

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): on Linux it has state.
std::optional<HostMemory> HostMemoryReader::read() const {
  // Each call adds a reference to the port, which is ours to drop.
  const host_t host = ::mach_host_self();
  const std::optional<Bytes> available = available_memory(host);
  ::mach_port_deallocate(mach_task_self(), host);

  const std::optional<Bytes> total = installed_memory();
  if (!total || !available) {
    return std::nullopt;
  }
  return HostMemory{*total, std::min(*available, *total), std::nullopt};
}

}  // namespace ullage::detail
