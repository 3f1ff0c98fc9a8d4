#include "backend/nvml/nvml.hpp"

#include <unistd.h>

#include <string>
#include <vector>

#include <fmt/format.h>

#include "backend/nvml/api.hpp"
#include "backend/shared_library.hpp"
#include "core/fork.hpp"

namespace ullage::detail::nvml {
namespace {

std::optional<Api> load() {
  const Result<SharedLibrary> library = SharedLibrary::open("libnvidia-ml.so.1");
  if (!library) {
    return std::nullopt;
  }
  Api api;
  bool is_whole = true;
#define ULLAGE_FIND(name, parameters) is_whole &= library->find(#name, api.name);
  ULLAGE_NVML_FUNCTIONS(ULLAGE_FIND)
#undef ULLAGE_FIND
  return is_whole && api.nvmlInit_v2() == kSuccess ? std::optional(api) : std::nullopt;
}

/// Devices are matched by UUID, because CUDA_VISIBLE_DEVICES renumbers them.
std::optional<Device> find_device(const Api& api, const Uuid& uuid) {
  std::string digits;
  for (std::size_t index = 0; index < uuid.size(); ++index) {
    const bool starts_group = index == 4 || index == 6 || index == 8 || index == 10;
    digits += fmt::format("{}{:02x}", starts_group ? "-" : "", uuid[index]);
  }
  for (const char* prefix : {"GPU-", "MIG-"}) {
    Device device = nullptr;
    if (api.nvmlDeviceGetHandleByUUID((prefix + digits).c_str(), &device) == kSuccess) {
      return device;
    }
  }
  return std::nullopt;
}

/// Finding a device walks all of the machine's, so each is found only once.
std::optional<Device> device_with(const Api& api, const Uuid& uuid) {
  static auto& known = *new std::map<Uuid, Device>;
  {
    const RecordsLock lock;
    if (const auto entry = known.find(uuid); entry != known.end()) {
      return entry->second;
    }
  }
  const std::optional<Device> device = find_device(api, uuid);
  if (device) {
    const RecordsLock lock;
    known[uuid] = *device;
  }
  return device;
}

std::vector<ProcessInfo> list_processes(Code (*list)(Device, unsigned*, ProcessInfo*),
                                        Device device) {
  constexpr int kTries = 4;
  unsigned count = 8;
  for (int tries = 0; tries < kTries; ++tries) {
    // More processes may start between two calls.
    count *= 2;
    std::vector<ProcessInfo> processes(count);
    const Code code = list(device, &count, processes.data());
    if (code != kInsufficientSize) {
      processes.resize(code == kSuccess ? count : 0);
      return processes;
    }
  }
  return {};
}

/// A sandbox may list all its processes under one id, whose figure is then nobody's own.
void add_processes(const std::vector<ProcessInfo>& processes, Usage& usage) {
  std::set<unsigned> seen;
  for (const ProcessInfo& process : processes) {
    const bool is_known = seen.insert(process.pid).second && process.used != kNotAvailable;
    usage.by_process[process.pid] = is_known ? std::optional<Bytes>(process.used) : std::nullopt;
  }
}

const std::optional<Api>& loaded_api() {
  static const std::optional<Api> api = load();
  return api;
}

}  // namespace

bool is_available() {
  return loaded_api().has_value();
}

Usage read(const Uuid& uuid) {
  const std::optional<Api>& api = loaded_api();
  const std::optional<Device> device = api ? device_with(*api, uuid) : std::nullopt;
  Usage usage;
  if (!device) {
    return usage;
  }
  if (MemoryInfo memory{}; api->nvmlDeviceGetMemoryInfo(*device, &memory) == kSuccess) {
    usage.free = memory.free;
  }
  // The clients of MPS have a list of their own, and the usual one has their server.
  for (const auto list : {api->nvmlDeviceGetComputeRunningProcesses_v3,
                          api->nvmlDeviceGetMPSComputeRunningProcesses_v3}) {
    add_processes(list_processes(list, *device), usage);
  }
  return usage;
}

std::optional<Bytes> bytes_under_own_pid(const Usage& usage) {
  const auto entry = usage.by_process.find(static_cast<unsigned>(::getpid()));
  return entry != usage.by_process.end() ? entry->second : std::nullopt;
}

std::optional<Bytes> OwnEntry::bytes_in(const Usage& usage, bool has_context) {
  const std::lock_guard guard(mutex_);
  if (!has_context) {
    strangers_.clear();
  }
  std::vector<unsigned> newcomers;
  for (const auto& [id, used] : usage.by_process) {
    if (!has_context) {
      strangers_.insert(id);
    } else if (!strangers_.contains(id)) {
      newcomers.push_back(id);
    }
  }
  if (!has_context) {
    return 0;
  }
  if (id_ && !usage.by_process.contains(*id_)) {
    id_.reset();
  }
  const auto own_pid = static_cast<unsigned>(::getpid());
  // A context shows in NVML a moment before the driver admits to it, so our own id always counts,
  // unless a newcomer suggests that it is a namesake's.
  const bool is_listed = usage.by_process.contains(own_pid);
  if (!id_ && is_listed && (!strangers_.contains(own_pid) || newcomers.empty())) {
    id_ = own_pid;
  } else if (!id_ && newcomers.size() == 1) {
    id_ = newcomers.front();
  }
  const auto entry = id_ ? usage.by_process.find(*id_) : usage.by_process.end();
  return entry != usage.by_process.end() ? entry->second : std::nullopt;
}

}  // namespace ullage::detail::nvml
