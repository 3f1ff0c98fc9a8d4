#include "backend/cuda_like/gpu_queues.hpp"

#include <atomic>

#include "core/range.hpp"

namespace ullage::detail::cuda_like {

/// One of the driver's events. A timed one costs the device more than one that only gives order.
class GpuQueues::Event final : public Timestamp {
 public:
  Event(GpuQueues& owner, bool is_timed) noexcept
      : owner_(owner), gpu_(owner.gpu_), is_timed_(is_timed) {}

  ~Event() override {
    if (handle_ != nullptr && is_timed_) {
      gpu_.try_call(gpu_.api.destroy_event, handle_);
    } else if (handle_ != nullptr) {
      owner_.put_back(handle_);
    }
  }

  Status record(Stream stream) {
    const Status status = is_timed_ ? gpu_.call(gpu_.api.create_event, &handle_, kEventWithTiming)
                                    : owner_.take_event(handle_);
    return status ? gpu_.call(gpu_.api.record_event, handle_, stream.handle) : status;
  }

  Result<bool> is_done() override {
    // A timer asks each time, so that it reports a device that has failed since.
    if (has_passed_ && !is_timed_) {
      return true;
    }
    const RelaxedCapture relaxed(gpu_);
    const Code code = gpu_.try_call(gpu_.api.query_event, handle_);
    has_passed_ = code == kSuccess;
    if (code != kSuccess && code != kNotReady) {
      return gpu_.api.check(gpu_.api.query_event.name, code).error();
    }
    return code == kSuccess;
  }

  Status wait() override {
    const RelaxedCapture relaxed(gpu_);
    return gpu_.call(gpu_.api.synchronize_event, handle_);
  }

  [[nodiscard]] Result<double> seconds_since(const Timestamp& earlier) const override {
    const auto& first = static_cast<const Event&>(earlier);
    const RelaxedCapture relaxed(gpu_);
    float milliseconds = 0;
    const Status status =
        gpu_.call(gpu_.api.get_elapsed_time, &milliseconds, first.handle_, handle_);
    return result_of(status, double{milliseconds} / 1000);
  }

  [[nodiscard]] const Api& api() const noexcept { return gpu_.api; }
  [[nodiscard]] EventHandle handle() const noexcept { return handle_; }

 private:
  GpuQueues& owner_;
  const Gpu& gpu_;
  const bool is_timed_;
  EventHandle handle_ = nullptr;
  std::atomic<bool> has_passed_ = false;
};

GpuQueues::GpuQueues(const Gpu& gpu) : gpu_(gpu), api_(gpu.api) {
  spare_events_.reserve(kMostSpareEvents);
}

Result<Stream> GpuQueues::create_stream() {
  Stream stream;
  const Status status = gpu_.call(api_.create_stream, &stream.handle, kStreamNonBlocking);
  return result_of(status, stream);
}

Result<StreamLife> GpuQueues::admit_stream(Stream stream) {
  const RelaxedCapture relaxed(gpu_);
  if (const Status status = check_is_ours(stream); !status) {
    return status.error();
  }
  return is_per_thread(stream) ? StreamLife::per_thread : StreamLife::callers;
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
  auto event = std::make_unique<Event>(*this, /*is_timed=*/true);
  const Status status = event->record(stream);
  return result_of<std::unique_ptr<Timestamp>>(status, std::move(event));
}

Result<Fence> GpuQueues::record(Stream stream) {
  const auto event = std::make_shared<Event>(*this, /*is_timed=*/false);
  return result_of<Fence>(event->record(stream), event);
}

Result<Fence> GpuQueues::record_unless_capturing(Stream stream) {
  // Both calls then share one change of context.
  const Gpu::Entry entry(gpu_);
  return Queues::record_unless_capturing(stream);
}

Status GpuQueues::wait(Stream stream, DeviceEvent& event) {
  const auto* ours = dynamic_cast<const Event*>(&event);
  if (ours == nullptr || &ours->api() != &api_) {
    return event.wait();
  }
  return gpu_.call(api_.queue_wait, stream.handle, ours->handle(), 0U);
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
