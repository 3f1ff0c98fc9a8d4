#pragma once

#include <atomic>

namespace ullage::detail {

/// A lock for sections that usually last nanoseconds.
///
/// It costs one atomic instruction where `std::mutex` costs two, because unlocking wakes nobody:
/// a waiter spins briefly, then naps and looks again.
class SpinLock {
 public:
  void lock() noexcept {
    if (held_.exchange(true, std::memory_order_acquire)) [[unlikely]] {
      wait_and_lock();
    }
  }

  [[nodiscard]] bool try_lock() noexcept {
    return !held_.exchange(true, std::memory_order_acquire);
  }

  void unlock() noexcept { held_.store(false, std::memory_order_release); }

 private:
  void wait_and_lock() noexcept;

  std::atomic<bool> held_{false};
};

}  // namespace ullage::detail
