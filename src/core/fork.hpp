#pragma once

#include <atomic>
#include <mutex>

#include "core/locks.hpp"

namespace ullage::detail {

/// Remembers which process made it. A GPU's driver cannot be used in a child that inherits it, and
/// neither can any lock that another thread held at the fork.
class ForkWitness {
 public:
  [[nodiscard]] bool is_in_child() const noexcept {
    return generation.load(std::memory_order_relaxed) != born_in_;
  }

 private:
  friend struct ForkCounter;

  static std::atomic<unsigned> generation;

  unsigned born_in_ = generation.load(std::memory_order_relaxed);
};

/// Adds fork handlers. They run outside the records lock, since what they wait for may need it.
void at_fork(void (*before)(), void (*in_parent)(), void (*in_child)()) noexcept;

/// Holds the process's one lock for small records, which a fork never leaves locked. Whoever holds
/// it must take no other lock and call no driver, not even from a destructor.
class RecordsLock {
 public:
  RecordsLock();

 private:
  std::lock_guard<PoolLock<>> guard_;
};

}  // namespace ullage::detail
