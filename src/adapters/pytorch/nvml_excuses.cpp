#include "adapters/pytorch/nvml_excuses.hpp"

#include "backend/nvml/api.hpp"

namespace ullage::detail {
namespace {

constinit thread_local bool is_excusing = false;

constinit struct {
  nvml::Code (*start)();
  nvml::Code (*find_device)(const char* bus_id, nvml::Device* device);
  nvml::Code (*list_processes)(nvml::Device device, unsigned* count, void* processes);
} real_nvml{};

nvml::Code start_nvml() {
  const nvml::Code code = real_nvml.start();
  return is_excusing ? nvml::kSuccess : code;
}

nvml::Code find_nvml_device(const char* bus_id, nvml::Device* device) {
  if (!is_excusing) {
    return real_nvml.find_device(bus_id, device);
  }
  if (real_nvml.start() != nvml::kSuccess ||
      real_nvml.find_device(bus_id, device) != nvml::kSuccess) {
    *device = nullptr;
  }
  return nvml::kSuccess;
}

nvml::Code list_nvml_processes(nvml::Device device, unsigned* count, void* processes) {
  if (device != nullptr) {
    const nvml::Code code = real_nvml.list_processes(device, count, processes);
    if (!is_excusing || code == nvml::kSuccess || code == nvml::kInsufficientSize) {
      return code;
    }
  }
  *count = 0;
  return nvml::kSuccess;
}

}  // namespace

void redirect_nvml(const DriverTable& table) {
  // Each relies on those before it.
  if (table.redirect("nvmlDeviceGetComputeRunningProcesses", list_nvml_processes,
                     real_nvml.list_processes) &&
      table.redirect("nvmlInit_v2", start_nvml, real_nvml.start)) {
    table.redirect("nvmlDeviceGetHandleByPciBusId_v2", find_nvml_device, real_nvml.find_device);
  }
}

void excuse_nvml_failures(bool excuses) noexcept {
  is_excusing = excuses;
}

}  // namespace ullage::detail
