#pragma once

#include <cstddef>
#include <exception>
#include <new>
#include <span>
#include <string_view>

#include "ullage/result.hpp"
#include "ullage/ullage.h"

// What every function of the C interface needs: errors as codes, and structs that grow.

namespace ullage::detail {

/// Stores this thread's last error, and returns its code.
ullage_status fail(ErrorCode code, std::string_view message, int driver_code = 0) noexcept;

const char* last_error_message() noexcept;
int last_driver_code() noexcept;

inline ullage_status fail(const Error& error) noexcept {
  return fail(error.code(), error.what(), error.driver_code());
}

inline ullage_status to_c(const Status& status) noexcept {
  return status ? ULLAGE_OK : fail(status.error());
}

/// Runs `body`, which returns a `ullage_status`, and lets no exception past.
template <typename Body>
ullage_status guarded(Body body) noexcept {
  try {
    return body();
  } catch (const Error& error) {
    return fail(error);
  } catch (const std::bad_alloc&) {
    return fail(ErrorCode::out_of_memory, "out of memory: the heap is full");
  } catch (const std::exception& error) {
    return fail(ErrorCode::internal, error.what());
  }
}

/// Copies a caller's struct into ours. Fields that an older caller lacks stay zero. Fields that
/// only a newer caller has must be zero, since we could not honour them.
Status read_growable(const void* theirs, std::span<std::byte> ours, std::string_view name);

/// Copies as much of our struct as the caller's has room for, and sets its size to that.
Status write_growable(std::span<const std::byte> ours, void* theirs, std::string_view name);

}  // namespace ullage::detail
