#include "adapters/pytorch/expandable_segments.hpp"

#include <cstdlib>

#include <fmt/format.h>

#include "backend/nvml/nvml.hpp"
#include "process/devices.hpp"

namespace ullage::detail {

Status probe_expandable_segments() {
  Result<DeviceState*> device = find_device("cuda:0");
  if (!device) {
    return device.error();
  }
  for (int index = 1; device; device = find_device(fmt::format("cuda:{}", index++))) {
    if (const Status status = (*device)->driver().try_virtual_memory(); !status) {
      return Error(ErrorCode::unavailable,
                   fmt::format("{}: {}", (*device)->info().name, status.error().what()));
    }
  }
#ifndef ULLAGE_HOST_ONLY
  if (!nvml::is_available()) {
    return Error(ErrorCode::unavailable, "PyTorch needs NVML for them, and that does not start");
  }
#endif
  return {};
}

std::string settings_with_expandable_segments() {
  // NOLINTBEGIN(concurrency-mt-unsafe): PyTorch reads them in the same way.
  const char* variable = std::getenv(kPytorchSettingsVariable);
  variable = variable != nullptr ? variable : std::getenv("PYTORCH_ALLOC_CONF");
  // NOLINTEND(concurrency-mt-unsafe)
  std::string settings = variable != nullptr ? variable : "";
  if (const std::size_t earlier = settings.find("expandable_segments");
      earlier != std::string::npos) {
    const std::size_t comma = settings.find(',', earlier);
    settings.erase(earlier, comma != std::string::npos ? comma + 1 - earlier : comma);
  }
  settings.erase(settings.find_last_not_of(", ") + 1);
  return settings + (settings.empty() ? "" : ",") + "expandable_segments:True";
}

}  // namespace ullage::detail
