#pragma once

#include <optional>

#include "backend/device.hpp"
#include "system/host_memory.hpp"
#include "ullage/framework.hpp"

namespace ullage::detail {

/// What this process's pools hold on one device.
struct OwnMemory {
  Bytes live = 0;
  Bytes resident = 0;

  /// Pages that the host has promised, and still counts as available because nobody wrote to them.
  Bytes untouched = 0;
};

/// Divides a device's memory among its holders. `host` is given if the memory is unified.
DeviceMemory account_for(const DriverFigures& driver, const OwnMemory& own,
                         const std::optional<HostMemory>& host);

/// The device's size, but no more than the host has. `host` is given if the memory is unified.
Bytes total_memory(const DeviceCapacity& capacity, const std::optional<HostMemory>& host) noexcept;

/// What nobody holds, given what this process has `reserved`. `host` is given if the memory is
/// unified: there the driver takes the page cache for used, so its own figure is left out.
Bytes free_memory(const DeviceCapacity& capacity, Bytes reserved,
                  const std::optional<HostMemory>& host) noexcept;

}  // namespace ullage::detail
