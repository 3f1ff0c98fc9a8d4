#pragma once

#include <string>

#include "backend/device.hpp"

namespace ullage::detail {

/// Loads AMD's runtime.
FoundDevices find_hip();

/// Loads AMD's runtime, with `root` before every path, so that tests can supply a `/sys`.
FoundDevices find_hip_under(const std::string& root);

}  // namespace ullage::detail
