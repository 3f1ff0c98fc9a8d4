#pragma once

#include <mutex>

namespace ullage::detail {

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
