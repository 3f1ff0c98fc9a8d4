#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>

#include "backend/queues.hpp"
#include "streams/device_wide_fence.hpp"

namespace ullage::detail {

/// One stream as the process knows it, which can outlive the stream itself. Thread-safe.
///
/// A driver cannot be asked about a handle that may have been destroyed. So a stream that is *held*
/// can be marked at any time, and any other only during a call that names it.
class Timeline {
 public:
  struct State {
    bool is_held = false;
    std::shared_ptr<DeviceWideFence> graph{};  ///< Set while it is being captured.
    std::uint64_t epoch = 0;
  };

  Timeline(Queues& queues, Stream stream, std::uint64_t id, bool owns_handle) noexcept
      : queues_(queues), stream_(stream), id_(id), owns_handle_(owns_handle) {}
  ~Timeline();

  [[nodiscard]] Stream stream() const noexcept { return stream_; }
  [[nodiscard]] std::uint64_t id() const noexcept { return id_; }
  [[nodiscard]] State state() const;

  /// Changes whenever the state does, so that the hot path can trust one that it has kept.
  [[nodiscard]] std::uint64_t epoch() const noexcept {
    return epoch_.load(std::memory_order_relaxed);
  }

  /// Whether it was held, and no longer is. If its stream comes back, it gets a new timeline.
  [[nodiscard]] bool has_ended() const;

  /// Whether it has ended, but its stream is the caller's and may have had more work since.
  [[nodiscard]] bool is_outlived() const;

  /// Asks the driver, which also knows of captures that were not announced. Requires a hold.
  [[nodiscard]] bool is_being_captured();

  /// Adds a hold. Fails if the timeline has ended.
  [[nodiscard]] bool hold();

  /// Drops a hold. `fallback` stands for the stream's last work, if the driver gives no event for
  /// that.
  void release(Fence fallback) noexcept;

  void set_graph(std::shared_ptr<DeviceWideFence> graph);

  /// A fence after all work so far, or null if the driver gives none. While the stream is being
  /// captured, that work includes every launch of the graph.
  ///
  /// `was_just_found` skips checking that the handle of a stream that is not held still names it.
  Fence mark(bool was_just_found = false);

 private:
  Fence record(bool is_known_good);

  Queues& queues_;
  const Stream stream_;
  const std::uint64_t id_;
  std::atomic<std::uint64_t> epoch_ = 0;

  mutable std::mutex mutex_;
  const bool owns_handle_;
  int holds_ = 0;
  std::shared_ptr<DeviceWideFence> graph_;
  Fence last_work_;  ///< Set once it has ended.
};

}  // namespace ullage::detail
