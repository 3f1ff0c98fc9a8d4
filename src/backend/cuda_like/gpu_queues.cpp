#include "backend/cuda_like/gpu_queues.hpp"

#include <atomic>

#include "core/range.hpp"

namespace ullage::detail::cuda_like {
namespace {

Result<bool> query_event(const Gpu& gpu, EventHandle event) {
  const RelaxedCapture relaxed(gpu);
  const Code code = gpu.try_call(gpu.api.query_event, event);
  if (code != kSuccess && code != kNotReady) {
    return gpu.api.check(gpu.api.query_event.name, code).error();
  }
  return code == kSuccess;
}

Status wait_for_event(const Gpu& gpu, EventHandle event) {
  const RelaxedCapture relaxed(gpu);
  return gpu.call(gpu.api.synchronize_event, event);
}

/// An event that is timed. It costs the device more than one that only gives order.
class TimingEvent final : public Timestamp {
 public:
  explicit TimingEvent(const Gpu& gpu) noexcept : gpu_(gpu) {}
  TimingEvent(const TimingEvent&) = delete;
  TimingEvent& operator=(const TimingEvent&) = delete;

  ~TimingEvent() override {
    if (handle != nullptr) {
      gpu_.try_call(gpu_.api.destroy_event, handle);
    }
  }

  Result<bool> is_done() override { return query_event(gpu_, handle); }
  Status wait() override { return wait_for_event(gpu_, handle); }

  [[nodiscard]] Result<double> seconds_since(const Timestamp& earlier) const override {
    const auto& first = static_cast<const TimingEvent&>(earlier);
    const RelaxedCapture relaxed(gpu_);
    float milliseconds = 0;
    const Status status = gpu_.call(gpu_.api.get_elapsed_time, &milliseconds, first.handle, handle);
    if (!status) {
      return status.error();
    }
    return double{milliseconds} / 1000;
  }

  EventHandle handle = nullptr;

 private:
  const Gpu& gpu_;
};

}  // namespace

class GpuQueues::Event final : public DeviceEvent {
 public:
  explicit Event(GpuQueues& owner) noexcept : owner_(owner) {}
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;

  ~Event() override {
    if (handle != nullptr) {
      owner_.put_back(handle);
    }
  }

  Result<bool> is_done() override {
    if (has_passed_) {
      return true;
    }
    Result<bool> done = query_event(owner_.gpu_, handle);
    has_passed_ = done && *done;
    return done;
  }

  Status wait() override { return wait_for_event(owner_.gpu_, handle); }

  [[nodiscard]] const Api& api() const noexcept { return owner_.api_; }

  EventHandle handle = nullptr;

 private:
  GpuQueues& owner_;
  std::atomic<bool> has_passed_ = false;
};

GpuQueues::GpuQueues(const Gpu& gpu) : gpu_(gpu), api_(gpu.api) {
  spare_events_.reserve(kMostSpareEvents);
}

Result<Stream> GpuQueues::create_stream() {
  Stream stream;
  const Status status = gpu_.call(api_.create_stream, &stream.handle, kStreamNonBlocking);
  if (!status) {
    return status.error();
  }
  return stream;
}

Result<StreamLife> GpuQueues::admit_stream(Stream stream) {
  const RelaxedCapture relaxed(gpu_);
  if (const Status status = check_is_ours(stream); !status) {
    return status.error();
  }
  const bool is_per_thread = address_of(stream.handle) == kPerThreadStream;
  return is_per_thread ? StreamLife::per_thread : StreamLife::callers;
}

void GpuQueues::release_stream(Stream stream) noexcept {
  gpu_.try_call(api_.destroy_stream, stream.handle);
}

Result<bool> GpuQueues::is_capturing(Stream stream) {
  int state = kCaptureStatusNone;
  const Code code = gpu_.try_call(api_.is_capturing, stream.handle, &state);
  // Work on the legacy stream would break the capture of any blocking one.
  if (code == kCaptureImplicit) {
    return true;
  }
  if (const Status status = api_.check(api_.is_capturing.name, code); !status) {
    return blame_stream(status.error());
  }
  return state != kCaptureStatusNone;
}

Status GpuQueues::synchronize(Stream stream) {
  const RelaxedCapture relaxed(gpu_);
  return gpu_.call(api_.synchronize_stream, stream.handle);
}

Result<std::unique_ptr<Timestamp>> GpuQueues::record_time(Stream stream) {
  auto event = std::make_unique<TimingEvent>(gpu_);
  Status status = gpu_.call(api_.create_event, &event->handle, kEventWithTiming);
  if (status) {
    status = gpu_.call(api_.record_event, event->handle, stream.handle);
  }
  if (!status) {
    return status.error();
  }
  return {std::move(event)};
}

Result<Fence> GpuQueues::record(Stream stream) {
  const auto event = std::make_shared<Event>(*this);
  Status status = take_event(event->handle);
  if (status) {
    status = gpu_.call(api_.record_event, event->handle, stream.handle);
  }
  if (!status) {
    return status.error();
  }
  return Fence(event);
}

Status GpuQueues::wait(Stream stream, DeviceEvent& event) {
  const auto* ours = dynamic_cast<const Event*>(&event);
  if (ours == nullptr || &ours->api() != &api_) {
    return event.wait();
  }
  return gpu_.call(api_.queue_wait, stream.handle, ours->handle, 0U);
}

Status GpuQueues::synchronize_all() {
  const RelaxedCapture relaxed(gpu_);
  return gpu_.call(api_.synchronize_device);
}

Error GpuQueues::blame_stream(const Error& error) {
  const Code code = error.driver_code();
  if (code != kInvalidHandle && code != kInvalidValue && code != kContextIsDestroyed) {
    return error;
  }
  return {ErrorCode::invalid_argument, std::string("that is not a stream: ") + error.what(), code};
}

Status GpuQueues::take_event(EventHandle& event) {
  std::unique_lock guard(mutex_);
  if (spare_events_.empty()) {
    guard.unlock();
    return gpu_.call(api_.create_event, &event, kEventDisableTiming);
  }
  event = spare_events_.back();
  spare_events_.pop_back();
  return {};
}

void GpuQueues::put_back(EventHandle event) noexcept {
  const std::lock_guard guard(mutex_);
  if (spare_events_.size() < kMostSpareEvents) {
    spare_events_.push_back(event);
  } else {
    gpu_.try_call(api_.destroy_event, event);
  }
}

}  // namespace ullage::detail::cuda_like
