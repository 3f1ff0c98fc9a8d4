#include "backend/opencl/opencl_queues.hpp"

#include <algorithm>
#include <chrono>
#include <future>
#include <memory>
#include <new>
#include <optional>

#include "backend/opencl/api.hpp"
#include "backend/queues.hpp"
#include "core/errors.hpp"

namespace ullage::detail::opencl {
namespace {

class Marker final : public DeviceEvent {
 public:
  explicit Marker(const Target& on) noexcept : target(on) {}

  ~Marker() override {
    if (handle != nullptr) {
      target.api->clReleaseEvent.call(handle);
    }
  }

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

/// Enqueues a marker, and flushes. Work that was never flushed may not start until later work is
/// submitted, however long another queue waits.
Status start(auto& marker, Queue queue, const Api& api) {
  const Status status = marker.enqueue(queue);
  return status ? call(api.clFlush, queue) : status;
}

}  // namespace

Result<Stream> OpenClQueues::create_stream() {
  const Result<Queue> queue =
      make(api_.clCreateCommandQueue, target_.context, target_.device, Flags{0});
  if (!queue) {
    return queue.error();
  }
  remember(*queue);
  return Stream{*queue};
}

Result<StreamLife> OpenClQueues::admit_stream(Stream stream) {
  Context context = nullptr;
  Flags properties = 0;
  Status status = call(api_.clGetCommandQueueInfo, stream.handle, kQueueContext, sizeof context,
                       &context, nullptr);
  if (status) {
    status = call(api_.clGetCommandQueueInfo, stream.handle, kQueueProperties, sizeof properties,
                  &properties, nullptr);
  }
  if (status && context != target_.context) {
    return Error(ErrorCode::invalid_argument,
                 "the queue belongs to another context; create it in Device::native_context()");
  }
  if (status && (properties & kQueueOutOfOrder) != 0) {
    return Error(ErrorCode::invalid_argument,
                 "the queue runs out of order, so memory could never be reused on it");
  }
  if (status) {
    status = call(api_.clRetainCommandQueue, stream.handle);
  }
  if (!status) {
    return status.error();
  }
  remember(stream.handle);
  return StreamLife::retained;
}

void OpenClQueues::release_stream(Stream stream) noexcept {
  const std::lock_guard guard(mutex_);
  bool is_covered = false;
  try {
    std::erase_if(released_work_, has_passed);
    if (const Result<Fence> fence = record(stream)) {
      released_work_.push_back(*fence);
      is_covered = true;
    }
  } catch (const std::bad_alloc&) {
    is_covered = false;
  }
  if (!is_covered) {
    api_.clFinish.call(stream.handle);
  }
  queues_.erase(std::find(queues_.begin(), queues_.end(), stream.handle));
  api_.clReleaseCommandQueue.call(stream.handle);
}

Status OpenClQueues::synchronize(Stream stream) {
  return check_work(api_.clFinish.call(queue_of(stream)));
}

Result<std::unique_ptr<Timestamp>> OpenClQueues::record_time(Stream stream) {
  auto marker = std::make_unique<TimedMarker>(target_);
  const Status status = start(*marker, queue_of(stream), api_);
  return result_of<std::unique_ptr<Timestamp>>(status, std::move(marker));
}

Result<Fence> OpenClQueues::record(Stream stream) {
  const auto marker = std::make_shared<Marker>(target_);
  return result_of<Fence>(start(*marker, queue_of(stream), api_), marker);
}

Status OpenClQueues::wait(Stream stream, DeviceEvent& event) {
  const auto* marker = dynamic_cast<const Marker*>(&event);
  if (marker == nullptr || marker->target.context != target_.context) {
    return event.wait();
  }
  return call(api_.clEnqueueBarrierWithWaitList, queue_of(stream), 1U, &marker->handle, nullptr);
}

Status OpenClQueues::synchronize_all() {
  std::unique_lock guard(mutex_);
  std::vector<Fence> work = released_work_;
  for (Queue queue : queues_) {
    if (const Result<Fence> fence = record(Stream{queue})) {
      work.push_back(*fence);
    } else if (Status status = synchronize(Stream{queue}); !status) {
      return status;
    }
  }
  guard.unlock();
  for (const Fence& fence : work) {
    // Work that failed is over too.
    static_cast<void>(fence->wait());
  }
  return synchronize({});
}

void OpenClQueues::remember(Queue queue) {
  const std::lock_guard guard(mutex_);
  queues_.push_back(queue);
}

}  // namespace ullage::detail::opencl
