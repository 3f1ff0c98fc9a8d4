#pragma once

#include <string>

#include "ullage/result.hpp"

namespace ullage::detail {

/// Copies an error, with the message `<what>: <its message>`.
inline Error with_prefix(const std::string& what, const Error& error) {
  return {error.code(), what + ": " + error.what(), error.driver_code()};
}

/// Drops a result's value, and keeps its error.
template <typename T>
Status status_of(const Result<T>& result) {
  return result ? Status() : result.error();
}

/// `value` if the call that made it succeeded, or else that call's error.
template <typename T>
Result<T> result_of(const Status& status, T value) {
  if (!status) {
    return status.error();
  }
  return value;
}

}  // namespace ullage::detail
