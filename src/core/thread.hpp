#pragma once

#include <pthread.h>
#include <unistd.h>

#if !defined(__APPLE__)
#include <sys/syscall.h>
#endif

#include <bit>
#include <cstdint>

namespace ullage::detail {

/// Names the calling thread, for debuggers and process lists.
inline void name_this_thread(const char* name) noexcept {
#if defined(__APPLE__)
  ::pthread_setname_np(name);
#else
  ::pthread_setname_np(::pthread_self(), name);
#endif
}

/// Tells living threads apart, and is never 0. A new thread often gets that of one which has ended.
inline std::uint64_t this_thread_key() noexcept {
  return std::bit_cast<std::uint64_t>(::pthread_self());
}

/// The calling thread's number in Linux's list of the process's threads.
inline long this_task() noexcept {
#if defined(__APPLE__)
  return 0;
#else
  return ::syscall(SYS_gettid);
#endif
}

/// Linux lists a thread for a moment after it has been joined. This waits for that to end.
inline void wait_until_unlisted([[maybe_unused]] long task) noexcept {
#if !defined(__APPLE__)
  // A debugger may keep it listed for ever.
  for (int tries = 0; tries < 1000 && ::syscall(SYS_tgkill, ::getpid(), task, 0) == 0; ++tries) {
    ::usleep(20);
  }
#endif
}

}  // namespace ullage::detail
