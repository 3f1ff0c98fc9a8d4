#include "core/locks.hpp"

#include <chrono>
#include <thread>

namespace ullage::detail {
namespace {

constexpr int kSpinsPerNap = 200;
constexpr std::chrono::microseconds kNap{20};

void relax_processor() noexcept {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

thread_local int bypass_depth = 0;

}  // namespace

void SpinLock::wait_and_lock() noexcept {
  for (;;) {
    for (int spin = 0; spin < kSpinsPerNap; ++spin) {
      relax_processor();
      if (!held_.load(std::memory_order_relaxed) &&
          !held_.exchange(true, std::memory_order_acquire)) {
        return;
      }
    }
    // The holder is in a driver call, or is not running and may need this core.
    std::this_thread::sleep_for(kNap);
  }
}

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
