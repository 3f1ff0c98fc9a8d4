#include <libproc.h>
#include <mach/mach.h>
#include <sys/sysctl.h>
#include <unistd.h>

#include <cstdlib>
#include <string_view>

#include "backend/macos/darwin_double.hpp"
#include "core/file.hpp"
#include "core/log.hpp"
#include "core/text.hpp"

namespace ullage::testing::darwin {

Machine& machine() {
  static Machine the_machine;
  return the_machine;
}

void require(bool is_kept, const char* rule) {
  if (!is_kept) {
    detail::say(rule);
    std::abort();
  }
}

}  // namespace ullage::testing::darwin

namespace {

namespace darwin = ullage::testing::darwin;

constexpr host_t kHostPort = 0x1c03;

std::uint64_t own_status(std::string_view key) {
  const std::string status = ullage::detail::read_text("/proc/self/status").value();
  return ullage::detail::number_after(status, key).value();
}

kern_return_t answer() {
  return darwin::machine().answers ? KERN_SUCCESS : KERN_FAILURE;
}

void require_host_port(host_t host) {
  darwin::require(host == kHostPort && darwin::machine().host_port_references > 0,
                  "the host's port is not held");
}

}  // namespace

// NOLINTBEGIN(readability-non-const-parameter): the signatures are the system's.

int sysctlbyname(const char* name, void* value, size_t* size, void* new_value, size_t new_size) {
  darwin::require(std::string_view(name) == "hw.memsize" && *size == sizeof(std::uint64_t) &&
                      new_value == nullptr && new_size == 0,
                  "sysctlbyname: only the 64 bits of hw.memsize can be read");
  *static_cast<std::uint64_t*>(value) = darwin::machine().installed;
  return 0;
}

int proc_pidinfo(int pid, int flavor, uint64_t /*argument*/, void* buffer, int size) {
  darwin::require(pid == ::getpid() && flavor == PROC_PIDTASKINFO && size == sizeof(proc_taskinfo),
                  "proc_pidinfo: wrong process, flavor or size");
  static_cast<proc_taskinfo*>(buffer)->pti_threadnum = static_cast<int>(own_status("Threads:"));
  return size;
}

host_t mach_host_self() {
  ++darwin::machine().host_port_references;
  return kHostPort;
}

kern_return_t mach_port_deallocate(mach_port_t /*task*/, mach_port_t port) {
  require_host_port(port);
  --darwin::machine().host_port_references;
  return KERN_SUCCESS;
}

kern_return_t host_page_size(host_t host, vm_size_t* size) {
  require_host_port(host);
  *size = darwin::kPage;
  return KERN_SUCCESS;
}

kern_return_t host_statistics64(host_t host, int flavor, host_info64_t figures,
                                mach_msg_type_number_t* count) {
  require_host_port(host);
  darwin::require(flavor == HOST_VM_INFO64 && *count == HOST_VM_INFO64_COUNT,
                  "host_statistics64: wrong flavor or count");
  *reinterpret_cast<vm_statistics64_data_t*>(figures) = {darwin::machine().free_pages,
                                                         darwin::machine().inactive_pages};
  return answer();
}

kern_return_t task_info(mach_port_t task, unsigned flavor, task_info_t figures,
                        mach_msg_type_number_t* count) {
  using ullage::detail::kKiB;
  darwin::require(
      task == mach_task_self() && flavor == TASK_VM_INFO && *count == TASK_VM_INFO_REV1_COUNT,
      "task_info: wrong task, flavor or count");
  *reinterpret_cast<task_vm_info_data_t*>(figures) = {
      .virtual_size = own_status("VmSize:") * kKiB,
      .external = own_status("RssFile:") * kKiB,
      .phys_footprint = own_status("RssAnon:") * kKiB};
  return answer();
}

// NOLINTEND(readability-non-const-parameter)
