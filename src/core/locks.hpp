#pragma once

#include <atomic>
#include <mutex>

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

/// While a thread has one of these, its `malloc`s stay out of the pool. Under `ullage run` a large
/// one would otherwise enter the pool, and wait for a lock that the same thread holds.
class PoolBypass {
 public:
  PoolBypass() noexcept { begin(); }
  PoolBypass(const PoolBypass&) = delete;
  PoolBypass& operator=(const PoolBypass&) = delete;
  ~PoolBypass() { end(); }

  static void begin() noexcept;
  static void end() noexcept;
  [[nodiscard]] static bool is_active() noexcept;
};

/// A lock that the pool may need in order to serve a `malloc`. Its holder bypasses the pool.
template <typename Lock = std::mutex>
class PoolLock {
 public:
  void lock() noexcept {
    PoolBypass::begin();
    lock_.lock();
  }

  void unlock() noexcept {
    lock_.unlock();
    PoolBypass::end();
  }

 private:
  Lock lock_;
};

}  // namespace ullage::detail
