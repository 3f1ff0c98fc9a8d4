#pragma once

#include <algorithm>
#include <chrono>
#include <future>
#include <memory>
#include <optional>

#include "backend/opencl/api.hpp"
#include "backend/queues.hpp"

namespace ullage::detail::opencl {

class Marker final : public DeviceEvent {
 public:
  explicit Marker(const Target& on) noexcept : target(on) {}
  Marker(const Marker&) = delete;
  Marker& operator=(const Marker&) = delete;

  ~Marker() override {
    if (handle != nullptr) {
      target.api->clReleaseEvent.call(handle);
    }
  }

  /// The caller flushes the queue.
  Status enqueue(Queue queue) {
    return call(target.api->clEnqueueMarkerWithWaitList, queue, 0U, nullptr, &handle);
  }

  Result<bool> is_done() override {
    Code state = kComplete;
    const Status status =
        call(target.api->clGetEventInfo, handle, kEventStatus, sizeof state, &state, nullptr);
    if (!status) {
      return status.error();
    }
    if (state > kComplete) {
      return false;
    }
    // Seeing that it is complete orders no memory. Waiting does.
    target.api->clWaitForEvents.call(1, &handle);
    return true;
  }

  Status wait() override { return check_work(wait_for_command(*target.api, handle)); }

  const Target& target;
  EventHandle handle = nullptr;
};

/// Only a queue that was made for profiling has the device's own times, and profiling taxes every
/// command. So the host's clock is read too, when the driver reports that the marker is complete.
class TimedMarker final : public Timestamp {
 public:
  explicit TimedMarker(const Target& on) noexcept : marker_(on), api_(*on.api) {}

  /// The caller flushes the queue.
  Status enqueue(Queue queue) {
    auto report = std::make_unique<Report>();
    reported_at_ = report->get_future();
    Status status = marker_.enqueue(queue);
    if (status) {
      status = call(api_.clSetEventCallback, marker_.handle, kComplete, &on_complete, report.get());
    }
    if (status) {
      // The callback owns it now, since it may come after this object has gone.
      static_cast<void>(report.release());
    }
    return status;
  }

  Result<bool> is_done() override {
    Result<bool> done = marker_.is_done();
    if (!done || !*done) {
      return done;
    }
    const bool has_failed = !marker_.wait();
    return has_failed || reported_at_.wait_for(Clock::duration{}) == std::future_status::ready;
  }

  Status wait() override {
    Status status = marker_.wait();
    if (status) {
      reported_at_.wait();
    }
    return status;
  }

  [[nodiscard]] Result<double> seconds_since(const Timestamp& earlier) const override {
    const auto& first = static_cast<const TimedMarker&>(earlier);
    const std::optional<std::chrono::nanoseconds> begin = first.device_time();
    const std::optional<std::chrono::nanoseconds> end = device_time();
    const std::chrono::duration<double> elapsed =
        begin && end ? *end - *begin : reported_at_.get() - first.reported_at_.get();
    // Callbacks come in no set order.
    return std::max(elapsed.count(), 0.0);
  }

 private:
  using Clock = std::chrono::steady_clock;
  using Report = std::promise<Clock::time_point>;

  static void on_complete(EventHandle /*event*/, Code /*outcome*/, void* argument) {
    const std::unique_ptr<Report> report(static_cast<Report*>(argument));
    report->set_value(Clock::now());
  }

  [[nodiscard]] std::optional<std::chrono::nanoseconds> device_time() const {
    std::uint64_t time = 0;
    const Code code = api_.clGetEventProfilingInfo.call(marker_.handle, kCommandEndNanoseconds,
                                                        sizeof time, &time, nullptr);
    // A marker runs nothing, so a driver may leave its times at zero.
    if (code != kSuccess || time == 0) {
      return std::nullopt;
    }
    return std::chrono::nanoseconds(time);
  }

  Marker marker_;
  const Api& api_;
  std::shared_future<Clock::time_point> reported_at_;
};

}  // namespace ullage::detail::opencl
