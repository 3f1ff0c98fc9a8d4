#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "streams/timeline.hpp"

namespace ullage::detail {

/// A stream as it was at the start of one call.
struct StreamView {
  std::shared_ptr<Timeline> timeline;
  Timeline::State state;
};

/// Keeps a stream held.
class StreamHold {
 public:
  /// Takes over one of the timeline's holds. `fallback` is open.
  StreamHold(std::shared_ptr<Timeline> timeline, std::shared_ptr<DeviceWideFence> fallback) noexcept
      : timeline_(std::move(timeline)), fallback_(std::move(fallback)) {}
  StreamHold(const StreamHold&) = delete;
  StreamHold& operator=(const StreamHold&) = delete;

  ~StreamHold() {
    timeline_->release(fallback_);
    fallback_->close();
  }

  [[nodiscard]] Timeline& timeline() const noexcept { return *timeline_; }

 private:
  std::shared_ptr<Timeline> timeline_;
  std::shared_ptr<DeviceWideFence> fallback_;  ///< Made in advance, since letting go cannot fail.
};

/// One device's streams and graph captures, shared by all its pools. Thread-safe.
class DeviceStreams {
 public:
  explicit DeviceStreams(Queues& queues) noexcept : queues_(queues) {}

  /// Identifies a stream, by asking the driver unless it is held. Refuses a stream whose capture
  /// was not announced.
  Result<StreamView> find(Stream stream);

  Result<std::unique_ptr<StreamHold>> create();
  Result<std::unique_ptr<StreamHold>> hold(Stream stream);

  /// A fence after the stream's work so far. If the driver gives none, it is a device-wide fence.
  Fence mark(Timeline& timeline, bool was_just_found);
  Fence mark_whole_device();

  /// Waits for the whole device, unless a capture is under way. Such waits are numbered from 1.
  Status synchronize_unless_capturing();
  [[nodiscard]] std::uint64_t last_begun_wait() const noexcept { return last_begun_wait_; }
  [[nodiscard]] std::uint64_t last_finished_wait() const noexcept { return last_finished_wait_; }

  /// Notes an announced capture. Until its `end_capture`, pools move nothing and wait for nothing.
  void begin_capture();
  void end_capture() noexcept;
  [[nodiscard]] bool has_capture() const noexcept { return captures_ > 0; }

  /// Runs `job`, which must not throw, now or when the last capture ends. None begins meanwhile.
  void after_captures(std::function<void()> job);

  [[nodiscard]] Queues& queues() const noexcept { return queues_; }

 private:
  static constexpr std::uint64_t kDefaultId = ~std::uint64_t{0};

  static constexpr std::size_t kMostRetained = 64;

  struct Entry {
    Stream stream;
    std::uint64_t id = 0;
    bool is_per_thread = false;
    std::weak_ptr<Timeline> timeline;
  };

  std::optional<StreamView> find_held(Stream stream);
  Result<StreamView> find_by_id(Stream stream, std::uint64_t id);
  Result<std::shared_ptr<Timeline>> admit(Stream stream, std::uint64_t id);
  void add(const std::shared_ptr<Timeline>& timeline, bool is_per_thread);
  void run_jobs(std::unique_lock<std::mutex> guard) noexcept;

  Queues& queues_;

  std::mutex entries_mutex_;
  std::vector<Entry> entries_;
  std::shared_ptr<Timeline> default_stream_;

  /// Nothing says when the caller has finished with a retained stream, so the latest are kept.
  std::deque<std::shared_ptr<Timeline>> retained_;

  /// Keeps a capture from beginning in the middle of a wait for the whole device.
  std::mutex captures_mutex_;
  std::atomic<int> captures_ = 0;
  std::vector<std::function<void()>> after_captures_;
  int threads_in_jobs_ = 0;
  std::condition_variable jobs_ended_;
  std::atomic<std::uint64_t> last_begun_wait_ = 0;
  std::atomic<std::uint64_t> last_finished_wait_ = 0;
};

/// Finds a stream on any device. With no `streams` it queues no work, and the view is empty.
inline Result<StreamView> find_stream(DeviceStreams* streams, Stream stream) {
  return streams != nullptr ? streams->find(stream) : StreamView{};
}

}  // namespace ullage::detail
