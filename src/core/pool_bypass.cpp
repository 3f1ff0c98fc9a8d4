#include "core/pool_bypass.hpp"

namespace ullage::detail {
namespace {

thread_local int bypass_depth = 0;

}  // namespace

void PoolBypass::begin() noexcept {
  ++bypass_depth;
}

void PoolBypass::end() noexcept {
  --bypass_depth;
}

bool PoolBypass::is_active() noexcept {
  return bypass_depth != 0;
}

}  // namespace ullage::detail
