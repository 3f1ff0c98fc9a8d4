#pragma once

#include "process/device_pool.hpp"
#include "ullage/pool.hpp"

namespace ullage::detail {

/// Goes between the public handles and what they point at.
struct HandleAccess {
  static DeviceState& state(Device device) noexcept { return *device.state_; }
  static DevicePool& state(const Pool& pool) noexcept { return *pool.pool_; }
  static Device handle(DeviceState& device) noexcept { return Device(device); }
  static Pool handle(std::shared_ptr<DevicePool> pool) noexcept { return Pool(std::move(pool)); }
};

}  // namespace ullage::detail
