#pragma once

#include <string_view>
#include <vector>

#include "process/device_state.hpp"

// The process's devices. Each back end is loaded when it is first named, and stays for good.

namespace ullage::detail {

/// The error says why there is no such device.
Result<DeviceState*> find_device(std::string_view name);

std::vector<DeviceState*> list_devices();
std::vector<BackendInfo> list_backends();

/// The usable devices of the back ends that are loaded already, the host first. Loads nothing.
std::vector<DeviceState*> loaded_devices();

/// The GPUs of the first back end that has any. A driver that runs on the CPU has none.
std::vector<DeviceState*> default_gpus();

bool has_gpu_backends() noexcept;

/// Fails, naming both, if another copy of libullage was loaded before this one. The process's
/// shared pools belong to the first: a second set would double every budget.
Status check_this_is_the_first_copy();

}  // namespace ullage::detail
