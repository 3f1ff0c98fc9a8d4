#pragma once

#include <cstdint>
#include <limits>

namespace ullage::detail {

using Bytes = std::uint64_t;

inline constexpr Bytes kKiB = 1024;
inline constexpr Bytes kMiB = 1024 * kKiB;
inline constexpr Bytes kGiB = 1024 * kMiB;

/// Multiplying by it spreads a key over the high bits, as a hash.
inline constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;

inline constexpr Bytes kUnlimited = std::numeric_limits<Bytes>::max();

/// The largest size that is accepted anywhere. It leaves room to round up without overflow.
inline constexpr Bytes kMaxSize = std::numeric_limits<std::int64_t>::max();

/// `unit` is a power of two.
constexpr Bytes round_down(Bytes value, Bytes unit) noexcept {
  return value & ~(unit - 1);
}

/// `unit` is a power of two.
constexpr Bytes round_up(Bytes value, Bytes unit) noexcept {
  return round_down(value + unit - 1, unit);
}

/// How far `value` is above `floor`, or 0.
constexpr Bytes excess_over(Bytes value, Bytes floor) noexcept {
  return value > floor ? value - floor : 0;
}

}  // namespace ullage::detail
