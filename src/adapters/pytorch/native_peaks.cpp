// PyTorch's allocators tell its profiler of each block, with the total after it, whether or not a
// profiler is running. This listens in.

#include "adapters/pytorch/native_peaks.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>

#include "adapters/pytorch/imports.hpp"
#include "job/counters.hpp"

namespace ullage::detail {
namespace {

constexpr const char* kReportUsage = "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE";

/// `c10::Device`.
struct TorchDevice {
  std::int8_t type;
  std::uint8_t index;
};

using ReportUsage = void(void*, std::int64_t, std::size_t, std::size_t, TorchDevice);

constinit std::array<Count, 256> peaks{};
constinit ReportUsage* original = nullptr;

void report_usage(void* address, std::int64_t size, std::size_t live, std::size_t reserved,
                  TorchDevice device) {
  raise_to(peaks[device.index], live);
  original(address, size, live, reserved, device);
}

/// A build of PyTorch has only one kind of GPU, so the first kind that is asked for decides.
bool is_listening(std::string_view kind) {
  static const bool is_redirected = [&] {
    const std::optional<Imports> imports =
        Imports::of(("libc10_" + std::string(kind) + ".so").c_str());
    return imports && imports->redirect(kReportUsage, report_usage, original);
  }();
  return is_redirected;
}

}  // namespace

std::optional<Bytes> restart_native_peak(std::string_view kind, int index, Bytes live) {
  if (!is_listening(kind)) {
    return std::nullopt;
  }
  return std::max(live, peaks[static_cast<std::uint8_t>(index)].exchange(live));
}

}  // namespace ullage::detail
