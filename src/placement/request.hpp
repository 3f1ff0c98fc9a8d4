#pragma once

#include "core/bytes.hpp"

namespace ullage::detail {

struct Request {
  Bytes size = 0;       ///< From 1 to `kMaxSize`.
  Bytes alignment = 0;  ///< A power of two up to `kMaxAlignment`, or 0 for the device's own.
};

inline constexpr Bytes kMaxAlignment = kGiB;

constexpr bool is_valid_alignment(Bytes alignment) noexcept {
  return alignment <= kMaxAlignment && (alignment & (alignment - 1)) == 0;
}

constexpr bool is_valid(Request request) noexcept {
  return request.size != 0 && request.size <= kMaxSize && is_valid_alignment(request.alignment);
}

}  // namespace ullage::detail
