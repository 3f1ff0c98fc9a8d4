#pragma once

#include <cstdint>
#include <memory>

#include "core/range.hpp"
#include "ullage/block.hpp"
#include "ullage/result.hpp"

namespace ullage::detail {

/// A point in a stream's work. Thread-safe.
class DeviceEvent {
 public:
  DeviceEvent() = default;
  DeviceEvent(const DeviceEvent&) = delete;
  DeviceEvent& operator=(const DeviceEvent&) = delete;
  virtual ~DeviceEvent() = default;

  /// Whether the work is over, so that its memory may be reused. `wait` says if it went well.
  virtual Result<bool> is_done() = 0;
  virtual Status wait() = 0;
};

using Fence = std::shared_ptr<DeviceEvent>;

inline bool has_passed(const Fence& fence) {
  const Result<bool> done = fence->is_done();
  return done && *done;
}

/// An event that notes when the stream reached it.
class Timestamp : public DeviceEvent {
 public:
  /// Requires that both are of one stream, and have been waited for.
  [[nodiscard]] virtual Result<double> seconds_since(const Timestamp& earlier) const = 0;
};

/// What can be done about the life of a stream that the caller made.
enum class StreamLife {
  callers,     ///< Nothing: its handle is good only while the caller says so.
  retained,    ///< We now hold a reference, which `release_stream` drops.
  per_thread,  ///< Its handle names another stream on every thread.
};

/// A device's streams and events, with no policy. Thread-safe.
class Queues {
 public:
  virtual Result<Stream> create_stream() = 0;

  /// Checks that the caller's stream is this device's, and retains it where the driver can.
  virtual Result<StreamLife> admit_stream(Stream stream) = 0;

  /// Drops a stream that was created or retained. Its queued work goes on.
  virtual void release_stream(Stream stream) noexcept = 0;

  [[nodiscard]] virtual bool has_graphs() const noexcept { return false; }

  /// Whether work queued now would join, or break, a graph that is being captured.
  virtual Result<bool> is_capturing(Stream /*stream*/) { return false; }

  /// Tells this stream from others that had its handle, for as long as it is alive or retained.
  /// Requires that it is not capturing.
  virtual Result<std::uint64_t> identify(Stream stream) { return address_of(stream.handle); }

  /// Waits for the stream's work. Requires that it is not capturing.
  virtual Status synchronize(Stream stream) = 0;

  /// Queues an event that is timed. Requires that the stream is not capturing.
  virtual Result<std::unique_ptr<Timestamp>> record_time(Stream stream) = 0;

  virtual Result<Fence> record(Stream stream) = 0;

  /// Gives null if the stream is being captured, since an event would then join the graph.
  virtual Result<Fence> record_unless_capturing(Stream stream) {
    const Result<bool> is_captured = is_capturing(stream);
    if (!is_captured) {
      return is_captured.error();
    }
    return *is_captured ? Fence() : record(stream);
  }

  /// Makes later work on `stream` wait. For another driver's event, it waits here instead.
  virtual Status wait(Stream stream, DeviceEvent& event) = 0;

  /// Waits for every stream, released ones too. Requires that none is capturing.
  virtual Status synchronize_all() = 0;

  /// Gives, once, a failure of finished work that the device has outlived.
  virtual Status take_failure() { return {}; }

 protected:
  ~Queues() = default;
};

/// Fails with `refusal` as its message if the stream is being captured.
inline Status check_not_capturing(Queues& queues, Stream stream, const char* refusal) {
  const Result<bool> is_capturing = queues.is_capturing(stream);
  if (!is_capturing) {
    return is_capturing.error();
  }
  return *is_capturing ? Error(ErrorCode::invalid_argument, refusal) : Status();
}

/// Waiting for a stream would ruin its capture, so that is refused.
inline Status synchronize_unless_capturing(Queues& queues, Stream stream) {
  const Status status = check_not_capturing(
      queues, stream,
      "this would wait for the stream, which cannot be done during a graph's capture");
  return status ? queues.synchronize(stream) : status;
}

}  // namespace ullage::detail
