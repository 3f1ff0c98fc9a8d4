#include <atomic>

#include "api/handle_access.hpp"
#include "ullage/timer.hpp"

namespace ullage {
namespace detail {

/// It takes no lock, so that a timer on the host works in a child, whatever the fork interrupted.
class TimerState {
 public:
  TimerState(DeviceState& device, OpenDevice& open, Stream stream) noexcept
      : device_(device), open_(open), stream_(stream) {}

  Status start() {
    const Result<std::shared_ptr<Timeline>> timeline = find_timeline();
    if (!timeline) {
      return timeline.error();
    }
    timeline_ = *timeline;
    return record(first_);
  }

  Status stop() {
    if (device_.is_inherited()) {
      return forked_error();
    }
    Phase expected = Phase::running;
    if (!phase_.compare_exchange_strong(expected, Phase::stopping)) {
      return Error(ErrorCode::invalid_argument, "the timer has already been stopped");
    }
    Status status = check_same_stream();
    if (status) {
      status = record(second_);
    }
    phase_ = status ? Phase::stopped : Phase::running;
    return status;
  }

  Result<bool> is_ready() {
    if (device_.is_inherited()) {
      return forked_error();
    }
    if (phase_ != Phase::stopped) {
      return false;
    }
    // A driver may report the two marks in either order.
    const Result<bool> has_begun = first_->is_done();
    return has_begun && *has_begun ? second_->is_done() : has_begun;
  }

  Result<double> seconds() {
    if (device_.is_inherited()) {
      return forked_error();
    }
    if (phase_ != Phase::stopped) {
      return Error(ErrorCode::invalid_argument, "the timer is still running; call stop first");
    }
    for (Timestamp* mark : {second_.get(), first_.get()}) {
      if (const Status status = mark->wait(); !status) {
        return status.error();
      }
    }
    return second_->seconds_since(*first_);
  }

 private:
  enum class Phase { running, stopping, stopped };

  /// Checks that the stream is this device's and can take a mark. It is null on the host.
  Result<std::shared_ptr<Timeline>> find_timeline() {
    if (device_.is_host()) {
      return std::shared_ptr<Timeline>();
    }
    const Status status = check_not_capturing(
        open_.context->queues(), stream_,
        "a timer cannot mark a stream during a graph's capture, when no work runs; "
        "time the graph's launch instead");
    const Result<StreamView> view = status ? open_.streams.find(stream_) : status.error();
    if (!view) {
      return view.error();
    }
    return view->timeline;
  }

  Status check_same_stream() {
    // The driver must not be asked about a handle that may have been destroyed.
    if (timeline_ && timeline_->has_ended()) {
      return Error(ErrorCode::invalid_argument,
                   "the timer's stream has been let go; keep its HeldStream until stop");
    }
    const Result<std::shared_ptr<Timeline>> timeline = find_timeline();
    if (!timeline) {
      return timeline.error();
    }
    if (*timeline != timeline_) {
      return Error(ErrorCode::invalid_argument,
                   "the timer's handle now names another stream: its own was destroyed, or is "
                   "another thread's per-thread stream");
    }
    return {};
  }

  Status record(std::unique_ptr<Timestamp>& mark) {
    Result<std::unique_ptr<Timestamp>> recorded = open_.context->queues().record_time(stream_);
    if (!recorded) {
      return recorded.error();
    }
    mark = std::move(*recorded);
    return {};
  }

  DeviceState& device_;
  OpenDevice& open_;
  const Stream stream_;
  std::shared_ptr<Timeline> timeline_;

  std::atomic<Phase> phase_ = Phase::running;
  std::unique_ptr<Timestamp> first_;
  std::unique_ptr<Timestamp> second_;  ///< May be read once the timer has stopped.
};

}  // namespace detail

Result<DeviceTimer> DeviceTimer::start(Device device, Stream stream) {
  detail::DeviceState& state = detail::HandleAccess::state(device);
  const Result<detail::OpenDevice*> open = state.open();
  if (!open) {
    return open.error();
  }
  // Everything is made first, so that the time spent on it is not measured.
  DeviceTimer timer(share_on(state, std::make_unique<detail::TimerState>(state, **open, stream)));
  if (const Status status = timer.state_->start(); !status) {
    return status.error();
  }
  return timer;
}

Status DeviceTimer::stop() const {
  return state_->stop();
}

Result<bool> DeviceTimer::is_ready() const {
  return state_->is_ready();
}

Result<double> DeviceTimer::seconds() const {
  return state_->seconds();
}

}  // namespace ullage
