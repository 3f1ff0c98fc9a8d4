#include "process/background_thread.hpp"

#include <pthread.h>

#include <csignal>
#include <system_error>

#include "backend/host/system_memory.hpp"
#include "core/locks.hpp"
#include "core/thread.hpp"

namespace ullage::detail {
namespace {

/// The usual 8 MiB would count against `ulimit -v` and `ulimit -d`.
constexpr std::size_t kStackSize = std::size_t{512} * 1024;

constexpr std::chrono::milliseconds kPeriodOfCheckingForOthers{250};
constinit std::atomic<unsigned> running_threads = 0;

/// A process ends with its last thread, which must not be one of these.
bool only_ours_are_left() noexcept {
  try {
    return os::has_only_threads(running_threads);
  } catch (const std::bad_alloc&) {
    return false;
  }
}

}  // namespace

BackgroundThread::BackgroundThread(Work work) : work_(std::move(work)) {
  // A thread starts with its parent's signal mask.
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &previous);
  int error_number = start(kStackSize);
  if (error_number == EINVAL) {
    // The program's thread-local data does not fit in a small stack.
    error_number = start(0);
  }
  ::pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  if (error_number != 0) {
    throw std::system_error(error_number, std::generic_category(), "cannot start a thread");
  }
}

BackgroundThread::~BackgroundThread() {
  std::unique_lock guard(mutex_);
  must_end_ = true;
  wake_.notify_all();
  wake_.wait(guard, [&] { return has_ended_; });
  wait_until_unlisted(task_);
}

void* BackgroundThread::run(void* self) {
  auto& thread = *static_cast<BackgroundThread*>(self);
  const PoolBypass bypass;
  name_this_thread("ullage");
  thread.task_ = this_task();
  ++running_threads;
  std::chrono::microseconds unchecked{};
  while (const std::optional<std::chrono::microseconds> pause = thread.work_()) {
    unchecked += *pause;
    if (unchecked >= kPeriodOfCheckingForOthers) {
      unchecked = {};
      if (only_ours_are_left()) {
        break;
      }
    }
    std::unique_lock guard(thread.mutex_);
    if (thread.wake_.wait_for(guard, *pause, [&] { return thread.must_end_; })) {
      break;
    }
  }
  --running_threads;
  const std::lock_guard guard(thread.mutex_);
  thread.has_ended_ = true;
  thread.wake_.notify_all();
  return nullptr;
}

int BackgroundThread::start(std::size_t stack_size) {
  pthread_attr_t attributes;
  ::pthread_attr_init(&attributes);
  if (stack_size != 0) {
    ::pthread_attr_setstacksize(&attributes, stack_size);
  }
  // It may end by itself, long before anyone could join it.
  ::pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  pthread_t thread{};
  const int error_number = ::pthread_create(&thread, &attributes, run, this);
  ::pthread_attr_destroy(&attributes);
  return error_number;
}

}  // namespace ullage::detail
