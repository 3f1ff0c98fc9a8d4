#pragma once

#include <string_view>

#include "core/text.hpp"
#include "ullage/result.hpp"

namespace ullage::detail {

/// Fails, naming the devices that there are, unless `device` is one of them.
inline Status check_device(std::string_view device) {
  if (device != "host") {
    return Error(ErrorCode::unavailable,
                 "there is no device " + quote(device) + "; the only one is 'host'");
  }
  return {};
}

}  // namespace ullage::detail
