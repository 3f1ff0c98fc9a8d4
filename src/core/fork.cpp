#include "core/fork.hpp"

#include <dlfcn.h>
#include <pthread.h>

namespace ullage::detail {

std::atomic<unsigned> ForkWitness::generation = 0;

namespace {

constinit PoolLock<> records_mutex;

/// The pool's locks must be the last that a fork takes, as `malloc`'s are, since any library may
/// allocate under its own. Under `ullage run` the hooks have kept that place from the start.
void add_fork_handlers(void (*before)(), void (*in_parent)(), void (*in_child)()) noexcept {
  static const auto through_hooks =
      reinterpret_cast<decltype(&::pthread_atfork)>(::dlsym(RTLD_DEFAULT, "ullage_hooks_at_fork"));
  if (through_hooks == nullptr || through_hooks(before, in_parent, in_child) != 0) {
    ::pthread_atfork(before, in_parent, in_child);
  }
}

}  // namespace

struct ForkCounter {
  ForkCounter() noexcept {
    const auto lock = [] { records_mutex.lock(); };
    const auto unlock = [] { records_mutex.unlock(); };
    add_fork_handlers(lock, unlock, unlock);
    add_fork_handlers(nullptr, nullptr, [] { ++ForkWitness::generation; });
  }
};

namespace {

const ForkCounter& counter() noexcept {
  static const ForkCounter instance;
  return instance;
}

[[maybe_unused]] const ForkCounter& counted_from_the_start = counter();

}  // namespace

void at_fork(void (*before)(), void (*in_parent)(), void (*in_child)()) noexcept {
  // The handlers that were added first are the innermost.
  counter();
  add_fork_handlers(before, in_parent, in_child);
}

RecordsLock::RecordsLock() : guard_(records_mutex) {}

}  // namespace ullage::detail
