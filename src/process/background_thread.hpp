#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>

namespace ullage::detail {

/// A thread that repeats some work, and takes none of the program's signals.
class BackgroundThread {
 public:
  /// It returns how long to wait before it is called again, or nothing to end the thread.
  using Work = std::function<std::optional<std::chrono::microseconds>()>;

  /// Throws if the thread cannot be started.
  explicit BackgroundThread(Work work);
  BackgroundThread(const BackgroundThread&) = delete;
  BackgroundThread& operator=(const BackgroundThread&) = delete;

  /// Ends the thread, and waits until the system no longer counts it.
  ~BackgroundThread();

 private:
  static void* run(void* self);
  int start(std::size_t stack_size);

  Work work_;
  std::atomic<long> task_ = 0;
  std::mutex mutex_;
  std::condition_variable wake_;
  bool must_end_ = false;
  bool has_ended_ = false;
};

}  // namespace ullage::detail
