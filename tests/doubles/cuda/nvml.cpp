// A stand-in for libnvidia-ml.so.1 that reports on the devices of the driver's double.

// Otherwise the bare names, which PyTorch looks up, would mean the newest versions.
#define NVML_NO_UNVERSIONED_FUNC_DEFS

#include <nvml.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdio>
#include <string>
#include <type_traits>
#include <vector>

#include "doubles/cuda/machine.hpp"

namespace ullage::testing::cuda_double {
namespace {

using driver_model::Settings;

constexpr std::uint64_t kFirstHandle = 7ULL << 56;
constexpr std::uint64_t kFirstOtherPid = 5'000'000;  // Above any that Linux gives out.
constexpr unsigned kNoInstance = 0xFFFFFFFF;
constexpr nvmlProcessInfo_t kMpsServer{4'999'999, 30ULL << 20, kNoInstance, kNoInstance};

std::atomic<int> initialisations;
std::atomic<unsigned> listings;

std::size_t index_of(nvmlDevice_t device) {
  return std::bit_cast<std::uint64_t>(device) - kFirstHandle;
}

bool exists(nvmlDevice_t device) {
  return index_of(device) < current_settings().devices;
}

nvmlReturn_t admit(std::string_view function, bool has_good_arguments) {
  if (initialisations <= 0) {
    report_violation(function, "called without nvmlInit");
    return NVML_ERROR_UNINITIALIZED;
  }
  if (!has_good_arguments) {
    report_violation(function, "passed a bad argument");
    return NVML_ERROR_INVALID_ARGUMENT;
  }
  return NVML_SUCCESS;
}

std::string uuid_of(std::size_t device) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text = "GPU";
  for (std::size_t i = 0; i < 16; ++i) {
    if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10) {
      text += '-';
    }
    text += kDigits[uuid_byte(device, i) / 16];
    text += kDigits[uuid_byte(device, i) % 16];
  }
  return text;
}

std::vector<nvmlProcessInfo_t> processes_on(std::size_t device) {
  const Settings settings = current_settings();
  std::vector<nvmlProcessInfo_t> processes;
  const auto add = [&](std::uint64_t pid, std::uint64_t bytes) {
    const auto unavailable = static_cast<std::uint64_t>(NVML_VALUE_NOT_AVAILABLE);
    const std::uint64_t shown = settings.nvml_usage_unavailable != 0 ? unavailable : bytes;
    const std::uint64_t id = settings.nvml_one_pid != 0 ? settings.nvml_one_pid : pid;
    processes.push_back({static_cast<unsigned>(id), shown, kNoInstance, kNoInstance});
  };

  std::uint64_t unshared = settings.other_process_bytes;
  for (std::uint64_t left = settings.nvml_other_processes; left > 0 && unshared > 0; --left) {
    const std::uint64_t share = unshared / left;
    add(kFirstOtherPid + processes.size(), share);
    unshared -= share;
  }
  if (has_context(device)) {
    add(static_cast<std::uint64_t>(getpid()) + settings.nvml_pid_offset, process_bytes(device));
  }
  return processes;
}

enum class List { compute, mps_clients };

std::vector<nvmlProcessInfo_t> processes_in(List list, std::size_t device) {
  std::vector<nvmlProcessInfo_t> processes = processes_on(device);
  const bool has_mps = current_settings().nvml_mps != 0;
  if (has_mps == (list == List::mps_clients)) {
    return processes;
  }
  return has_mps && !processes.empty() ? std::vector{kMpsServer} : std::vector<nvmlProcessInfo_t>();
}

template <typename Entry>
nvmlReturn_t list_processes(List list, nvmlDevice_t device, unsigned* count, Entry* entries) {
  const bool has_buffer = count != nullptr && (*count == 0 || entries != nullptr);
  const nvmlReturn_t result =
      admit("nvmlDeviceGetComputeRunningProcesses", exists(device) && has_buffer);
  if (result != NVML_SUCCESS) {
    return result;
  }
  if (const std::uint64_t error = current_settings().nvml_list_error; error != 0) {
    return static_cast<nvmlReturn_t>(error);
  }
  const std::vector<nvmlProcessInfo_t> processes = processes_in(list, index_of(device));
  const bool fits = processes.size() <= *count;
  *count = static_cast<unsigned>(processes.size());
  if (!fits) {
    return NVML_ERROR_INSUFFICIENT_SIZE;
  }
  std::ranges::transform(processes, entries, [](const nvmlProcessInfo_t& process) {
    if constexpr (std::is_same_v<Entry, nvmlProcessInfo_t>) {
      return process;
    } else {
      return Entry{process.pid, process.usedGpuMemory};
    }
  });
  return NVML_SUCCESS;
}

std::string bus_id_of(std::size_t device) {
  std::array<char, NVML_DEVICE_PCI_BUS_ID_BUFFER_SIZE> text{};
  static_cast<void>(
      std::snprintf(text.data(), text.size(), NVML_DEVICE_PCI_BUS_ID_FMT, 0, pci_bus(device), 0));
  return text.data();
}

nvmlReturn_t find_device(std::string_view function, std::string (*name_of)(std::size_t),
                         const char* name, nvmlDevice_t* device) {
  const nvmlReturn_t result = admit(function, name != nullptr && device != nullptr);
  if (result != NVML_SUCCESS) {
    return result;
  }
  for (std::size_t index = 0; index < current_settings().devices; ++index) {
    if (name_of(index) == name) {
      *device = std::bit_cast<nvmlDevice_t>(kFirstHandle + index);
      return NVML_SUCCESS;
    }
  }
  return NVML_ERROR_NOT_FOUND;
}

}  // namespace

extern "C" {

nvmlReturn_t nvmlInit_v2() {
  const auto result = static_cast<nvmlReturn_t>(current_settings().nvml_init_error);
  if (result == NVML_SUCCESS) {
    ++initialisations;
  }
  return result;
}

nvmlReturn_t nvmlInit() {
  return nvmlInit_v2();
}

nvmlReturn_t nvmlShutdown() {
  const nvmlReturn_t result = admit("nvmlShutdown", true);
  if (result == NVML_SUCCESS) {
    --initialisations;
  }
  return result;
}

const char* nvmlErrorString(nvmlReturn_t result) {
  switch (result) {
    case NVML_SUCCESS:
      return "Success";
    case NVML_ERROR_UNINITIALIZED:
      return "Uninitialized";
    case NVML_ERROR_INVALID_ARGUMENT:
      return "Invalid Argument";
    case NVML_ERROR_NOT_SUPPORTED:
      return "Not Supported";
    case NVML_ERROR_NOT_FOUND:
      return "Not Found";
    case NVML_ERROR_INSUFFICIENT_SIZE:
      return "Insufficient Size";
    case NVML_ERROR_DRIVER_NOT_LOADED:
      return "Driver Not Loaded";
    default:
      return "Unknown Error";
  }
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned* count) {
  const nvmlReturn_t result = admit("nvmlDeviceGetCount", count != nullptr);
  if (result == NVML_SUCCESS) {
    *count = static_cast<unsigned>(current_settings().devices);
  }
  return result;
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char* uuid, nvmlDevice_t* device) {
  return find_device("nvmlDeviceGetHandleByUUID", uuid_of, uuid, device);
}

nvmlReturn_t nvmlDeviceGetHandleByPciBusId_v2(const char* bus_id, nvmlDevice_t* device) {
  return find_device("nvmlDeviceGetHandleByPciBusId", bus_id_of, bus_id, device);
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t* memory) {
  const nvmlReturn_t result = admit("nvmlDeviceGetMemoryInfo", exists(device) && memory != nullptr);
  if (result != NVML_SUCCESS) {
    return result;
  }
  const Settings settings = current_settings();
  if (settings.integrated != 0) {
    return NVML_ERROR_NOT_SUPPORTED;
  }
  memory->total = settings.total_bytes;
  memory->free = free_bytes(index_of(device));
  memory->used = memory->total - memory->free;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned* count,
                                                     nvmlProcessInfo_t* entries) {
  ++listings;
  return list_processes(List::compute, device, count, entries);
}

nvmlReturn_t nvmlDeviceGetMPSComputeRunningProcesses_v3(nvmlDevice_t device, unsigned* count,
                                                        nvmlProcessInfo_t* entries) {
  return list_processes(List::mps_clients, device, count, entries);
}

/// No part of NVML. It tells a test how often ullage has listed a device's processes.
unsigned nvmlDoubleCountListings() {
  return listings;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses(nvmlDevice_t device, unsigned* count,
                                                  nvmlProcessInfo_v1_t* entries) {
  return list_processes(List::compute, device, count, entries);
}

nvmlReturn_t nvmlSystemGetCudaDriverVersion_v2(int* version) {
  *version = static_cast<int>(current_settings().driver_version);
  return NVML_SUCCESS;
}

// The devices have no NVLink, and are in no fabric.
nvmlReturn_t nvmlDeviceGetNvLinkRemoteDeviceType(nvmlDevice_t /*device*/, unsigned /*link*/,
                                                 nvmlIntNvLinkDeviceType_t* /*type*/) {
  return NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlDeviceGetNvLinkRemotePciInfo_v2(nvmlDevice_t /*device*/, unsigned /*link*/,
                                                 nvmlPciInfo_t* /*pci*/) {
  return NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlDeviceGetGpuFabricInfoV(nvmlDevice_t device, nvmlGpuFabricInfoV_t* fabric) {
  const nvmlReturn_t result =
      admit("nvmlDeviceGetGpuFabricInfoV", exists(device) && fabric != nullptr);
  if (result == NVML_SUCCESS) {
    fabric->state = NVML_GPU_FABRIC_STATE_NOT_SUPPORTED;
  }
  return result;
}

}  // extern "C"

}  // namespace ullage::testing::cuda_double
