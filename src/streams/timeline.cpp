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
    if (!is_known_good) {
      const Result<bool> is_capturing = queues_.is_capturing(stream_);
      if (!is_capturing || *is_capturing) {
        return nullptr;
      }
    }
    if (!is_known_good && holds_ == 0) {
      const Result<std::uint64_t> id = queues_.identify(stream_);
      if (!id || *id != id_) {
        return nullptr;
      }
    }
    Result<Fence> fence = queues_.record(stream_);
    return fence ? std::move(*fence) : nullptr;
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

}  // namespace ullage::detail
