#include "backend/host/mapping_limit.hpp"

#include <new>

#include "backend/host/system_memory.hpp"

namespace ullage::detail {
namespace {

/// A move can split a mapping in three at each end.
constexpr std::uint64_t kMostMappingsPerCall = 4;
constexpr std::uint64_t kFewestCallsPerCount = 256;
constexpr std::uint64_t kCallsPerCountWhenScarce = 4096;

}  // namespace

bool MappingLimit::take() noexcept {
  const std::lock_guard guard(mutex_);
  try {
    if (calls_until_count_ == 0) {
      count();
    }
  } catch (const std::bad_alloc&) {
    return false;
  }
  --calls_until_count_;
  return !scarce_;
}

void MappingLimit::count() {
  constexpr std::uint64_t kUsualLimit = 65530;
  const std::uint64_t limit = os::mapping_limit().value_or(kUsualLimit);
  const std::uint64_t left_for_others = limit / 4;
  const std::uint64_t room = excess_over(limit - left_for_others, os::mapping_count().value_or(0));
  const std::uint64_t calls = room / kMostMappingsPerCall;
  scarce_ = calls < kFewestCallsPerCount;
  calls_until_count_ = scarce_ ? kCallsPerCountWhenScarce : calls;
}

}  // namespace ullage::detail
