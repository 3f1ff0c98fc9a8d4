#pragma once

// The part of nvml.h that we use. A test checks it against NVIDIA's own.

namespace ullage::detail::nvml {

using Code = int;
using Device = struct OpaqueDevice*;

inline constexpr Code kSuccess = 0;
inline constexpr Code kInsufficientSize = 7;
inline constexpr unsigned long long kNotAvailable = ~0ULL;

struct MemoryInfo {
  unsigned long long total;
  unsigned long long free;
  unsigned long long used;
};

struct ProcessInfo {
  unsigned pid;
  unsigned long long used;
  unsigned gpu_instance;
  unsigned compute_instance;
};

#define ULLAGE_NVML_FUNCTIONS(X)                                                \
  X(nvmlInit_v2, ())                                                            \
  X(nvmlDeviceGetHandleByUUID, (const char*, Device*))                          \
  X(nvmlDeviceGetMemoryInfo, (Device, MemoryInfo*))                             \
  X(nvmlDeviceGetComputeRunningProcesses_v3, (Device, unsigned*, ProcessInfo*)) \
  X(nvmlDeviceGetMPSComputeRunningProcesses_v3, (Device, unsigned*, ProcessInfo*))

struct Api {
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define ULLAGE_DECLARE(name, parameters) Code(*name) parameters = nullptr;
  ULLAGE_NVML_FUNCTIONS(ULLAGE_DECLARE)
#undef ULLAGE_DECLARE
};

}  // namespace ullage::detail::nvml
