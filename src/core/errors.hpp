#pragma once

#include <string>

#include "ullage/error.hpp"

namespace ullage::detail {

/// Copies an error, with the message `<what>: <its message>`.
inline Error with_prefix(const std::string& what, const Error& error) {
  return {error.code(), what + ": " + error.what(), error.driver_code()};
}

}  // namespace ullage::detail
