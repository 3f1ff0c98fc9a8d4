#pragma once

#include "adapters/pytorch/driver_table.hpp"

// As it words an out-of-memory error, PyTorch asks NVML who holds the device, and older releases
// fail an assertion if NVML will not say, as under MIG. A refusal of ours must still reach the
// script as `OutOfMemoryError`.

namespace ullage::detail {

void redirect_nvml(const DriverTable& table);

/// While it is set, NVML's failures on this thread read as a device with no processes.
void excuse_nvml_failures(bool excuses) noexcept;

}  // namespace ullage::detail
