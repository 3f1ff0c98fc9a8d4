#pragma once

#include <string>

#include "api/c_support.hpp"
#include "pool/block_access.hpp"
#include "ullage/pool.hpp"
#include "ullage/ullage.h"

// The C interface's handles and blocks, for the files that implement it.

struct ullage_pool {
  ullage::Pool pool;
};

namespace ullage::detail {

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
