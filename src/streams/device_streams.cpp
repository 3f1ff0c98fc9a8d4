#include "streams/device_streams.hpp"

#include <algorithm>
#include <utility>

namespace ullage::detail {

Result<StreamView> DeviceStreams::find(Stream stream) {
  if (std::optional<StreamView> held = find_held(stream)) {
    return std::move(*held);
  }
  // The default stream lasts for ever, so it needs no name.
  if (stream == Stream{}) {
    return find_by_id(stream, kDefaultId);
  }
  const Status status = check_not_capturing(
      queues_, stream,
      "the stream is being captured into a graph, which would keep addresses that the "
      "pool reuses; call GraphMemory::begin_capture before the capture begins");
  const Result<std::uint64_t> id = status ? queues_.identify(stream) : status.error();
  if (!id) {
    return id.error();
  }
  return find_by_id(stream, *id);
}

Result<std::unique_ptr<StreamHold>> DeviceStreams::create() {
  const Result<Stream> stream = queues_.create_stream();
  if (!stream) {
    return stream.error();
  }
  const Result<std::uint64_t> id = queues_.identify(*stream);
  const auto timeline = std::make_shared<Timeline>(queues_, *stream, id ? *id : 0, true);
  if (!id) {
    return id.error();
  }
  auto fallback = std::make_shared<DeviceWideFence>(*this);
  static_cast<void>(timeline->hold());
  auto hold = std::make_unique<StreamHold>(timeline, std::move(fallback));
  const std::lock_guard guard(entries_mutex_);
  add(timeline, /*is_per_thread=*/false);
  return hold;
}

Result<std::unique_ptr<StreamHold>> DeviceStreams::hold(Stream stream) {
  auto fallback = std::make_shared<DeviceWideFence>(*this);
  for (;;) {
    const Result<StreamView> view = find(stream);
    if (!view) {
      return view.error();
    }
    const std::lock_guard guard(entries_mutex_);
    if (std::any_of(entries_.begin(), entries_.end(), [&](const Entry& entry) {
          return entry.is_per_thread && entry.stream == stream;
        })) {
      return Error(ErrorCode::invalid_argument,
                   "the per-thread stream cannot be held, since its handle names another stream on "
                   "every thread; create a stream instead");
    }
    // Another thread may have just let go of it.
    if (view->timeline->hold()) {
      return std::make_unique<StreamHold>(view->timeline, std::move(fallback));
    }
  }
}

Fence DeviceStreams::mark(Timeline& timeline, bool was_just_found) {
  Fence fence = timeline.mark(was_just_found);
  return fence ? fence : mark_whole_device();
}

Fence DeviceStreams::mark_whole_device() {
  auto fence = std::make_shared<DeviceWideFence>(*this);
  fence->close();
  return fence;
}

Status DeviceStreams::synchronize_unless_capturing() {
  const std::lock_guard guard(captures_mutex_);
  if (has_capture()) {
    return {};
  }
  const std::uint64_t number = ++last_begun_wait_;
  Status status = queues_.synchronize_all();
  if (status) {
    last_finished_wait_ = number;
  }
  return status;
}

void DeviceStreams::begin_capture() {
  std::unique_lock guard(captures_mutex_);
  jobs_ended_.wait(guard, [this] { return threads_in_jobs_ == 0; });
  ++captures_;
}

void DeviceStreams::end_capture() noexcept {
  std::unique_lock guard(captures_mutex_);
  --captures_;
  run_jobs(std::move(guard));
}

void DeviceStreams::after_captures(std::function<void()> job) {
  std::unique_lock guard(captures_mutex_);
  after_captures_.push_back(std::move(job));
  run_jobs(std::move(guard));
}

void DeviceStreams::run_jobs(std::unique_lock<std::mutex> guard) noexcept {
  if (has_capture()) {
    return;
  }
  const std::vector<std::function<void()>> jobs = std::exchange(after_captures_, {});
  ++threads_in_jobs_;
  guard.unlock();
  for (const auto& job : jobs) {
    job();
  }
  guard.lock();
  --threads_in_jobs_;
  jobs_ended_.notify_all();
}

std::optional<StreamView> DeviceStreams::find_held(Stream stream) {
  const std::lock_guard guard(entries_mutex_);
  for (const Entry& entry : entries_) {
    std::shared_ptr<Timeline> timeline = entry.stream == stream ? entry.timeline.lock() : nullptr;
    if (Timeline::State state = timeline ? timeline->state() : Timeline::State{}; state.is_held) {
      return StreamView{std::move(timeline), std::move(state)};
    }
  }
  return std::nullopt;
}

Result<StreamView> DeviceStreams::find_by_id(Stream stream, std::uint64_t id) {
  const std::lock_guard guard(entries_mutex_);
  for (const Entry& entry : entries_) {
    const std::shared_ptr<Timeline> timeline = entry.id == id ? entry.timeline.lock() : nullptr;
    if (timeline && !timeline->has_ended()) {
      return StreamView{timeline, timeline->state()};
    }
  }
  const Result<std::shared_ptr<Timeline>> timeline = admit(stream, id);
  if (!timeline) {
    return timeline.error();
  }
  return StreamView{*timeline, (*timeline)->state()};
}

Result<std::shared_ptr<Timeline>> DeviceStreams::admit(Stream stream, std::uint64_t id) {
  const bool is_default = stream == Stream{};
  const Result<StreamLife> life = is_default ? StreamLife::callers : queues_.admit_stream(stream);
  if (!life) {
    return life.error();
  }
  const bool is_retained = *life == StreamLife::retained;
  const auto timeline = std::make_shared<Timeline>(queues_, stream, id, is_retained);
  if (is_default || is_retained) {
    static_cast<void>(timeline->hold());
  }
  add(timeline, *life == StreamLife::per_thread);
  if (is_default) {
    default_stream_ = timeline;
  }
  if (is_retained) {
    retained_.push_front(timeline);
    retained_.resize(std::min(retained_.size(), kMostRetained));
  }
  return timeline;
}

void DeviceStreams::add(const std::shared_ptr<Timeline>& timeline, bool is_per_thread) {
  std::erase_if(entries_, [](const Entry& entry) { return entry.timeline.expired(); });
  entries_.push_back({timeline->stream(), timeline->id(), is_per_thread, timeline});
}

}  // namespace ullage::detail
