#pragma once

#include <cstddef>
#include <exception>
#include <new>
#include <span>
#include <string>
#include <string_view>

#include "pool/block_access.hpp"
#include "ullage/pool.hpp"
#include "ullage/ullage.h"

// What every function of the C interface needs: handles, errors as codes, and structs that grow.

struct ullage_pool {
  ullage::Pool pool;
};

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

template <typename T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) [[unlikely]] {
    throw Error(ErrorCode::invalid_argument, std::string(name) + " is NULL");
  }
  return *pointer;
}

/// `make` gives a `Result` of what the handle holds.
template <typename Handle, typename Make>
ullage_status make_handle(Handle** out_handle, const char* name, Make make) noexcept {
  return guarded([&] {
    required(out_handle, name) = nullptr;
    const auto made = make().value();
    *out_handle = new Handle{made};  // NOLINT(bugprone-unhandled-exception-at-new): guarded.
    return ULLAGE_OK;
  });
}

inline const Pool& pool_of(const ullage_pool* handle) {
  return required(handle, "pool").pool;
}

inline Block block_of(const ullage_block* given) {
  const ullage_block& block = required(given, "block");
  return BlockAccess::make(block.opaque[0], block.size, block.opaque[1], block.opaque[2]);
}

}  // namespace ullage::detail
