#include "streams/timeline.hpp"

#include <new>
#include <utility>

namespace ullage::detail {

Timeline::~Timeline() {
  if (owns_handle_ && !last_work_) {
    queues_.release_stream(stream_);
  }
}

Timeline::State Timeline::state() const {
  const std::lock_guard guard(mutex_);
  return {holds_ > 0, graph_, epoch()};
}

bool Timeline::has_ended() const {
  const std::lock_guard guard(mutex_);
  return last_work_ != nullptr;
}

bool Timeline::is_outlived() const {
  return !owns_handle_ && has_ended();
}

bool Timeline::is_being_captured() {
  const std::lock_guard guard(mutex_);
  const Result<bool> is_capturing = holds_ > 0 ? queues_.is_capturing(stream_) : false;
  return is_capturing && *is_capturing;
}

bool Timeline::hold() {
  const std::lock_guard guard(mutex_);
  if (last_work_) {
    return false;
  }
  ++holds_;
  ++epoch_;
  return true;
}

void Timeline::release(Fence fallback) noexcept {
  const std::lock_guard guard(mutex_);
  if (holds_ > 1) {
    --holds_;
    return;
  }
  // The hot path stops first, so that the last fence comes after every free made on it.
  ++epoch_;
  last_work_ = record(/*is_known_good=*/false);
  if (!last_work_) {
    last_work_ = std::move(fallback);
  }
  holds_ = 0;
  if (owns_handle_) {
    queues_.release_stream(stream_);
  }
}

void Timeline::set_graph(std::shared_ptr<DeviceWideFence> graph) {
  const std::lock_guard guard(mutex_);
  graph_ = std::move(graph);
  ++epoch_;
}

Fence Timeline::mark(bool was_just_found) {
  const std::lock_guard guard(mutex_);
  if (graph_) {
    return graph_;
  }
  return last_work_ ? last_work_ : record(was_just_found && holds_ == 0);
}

Fence Timeline::record(bool is_known_good) {
  try {
    // Nothing holds the stream, so its handle may now name another.
    if (!is_known_good && holds_ == 0) {
      const Status status = check_not_capturing(queues_, stream_, "");
      const Result<std::uint64_t> id = status ? queues_.identify(stream_) : status.error();
      if (!id || *id != id_) {
        return nullptr;
      }
    }
    Result<Fence> fence =
        holds_ > 0 ? queues_.record_unless_capturing(stream_) : queues_.record(stream_);
    return fence ? std::move(*fence) : nullptr;
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

}  // namespace ullage::detail
