#include "backend/hip/hip_queues.hpp"

#include <algorithm>
#include <atomic>

namespace ullage::detail::hip {
namespace {

using cuda_like::is_per_thread;

/// No handle has the top bit set.
std::uint64_t id_of_this_threads_stream() noexcept {
  static std::atomic<std::uint64_t> last_id = std::uint64_t{1} << 63;
  thread_local const std::uint64_t id = ++last_id;
  return id;
}

}  // namespace

Result<std::uint64_t> HipQueues::identify(Stream stream) {
  if (is_per_thread(stream)) {
    return id_of_this_threads_stream();
  }
  const std::lock_guard guard(marks_mutex_);
  const auto last = last_marks_.find(stream.handle);
  if (last == last_marks_.end()) {
    return address_of(stream.handle);
  }
  // A handle that has gone to another device's stream is no longer the one that we admitted.
  Status status = check_is_ours(stream);
  if (status && !has_passed(last->second)) {
    status = GpuQueues::wait(stream, *last->second);
  }
  return result_of(status, address_of(stream.handle));
}

Result<Fence> HipQueues::record(Stream stream) {
  const Result<bool> is_needed = needs_marks(stream);
  if (!is_needed) {
    return is_needed.error();
  }
  return *is_needed ? mark(stream) : GpuQueues::record(stream);
}

Status HipQueues::wait(Stream stream, DeviceEvent& event) {
  const Status status = GpuQueues::wait(stream, event);
  const Result<bool> is_needed = status ? needs_marks(stream) : status.error();
  // The pool counts on this wait for all later work, so the handle's next stream must inherit it.
  return is_needed && *is_needed ? status_of(mark(stream)) : status_of(is_needed);
}

Status HipQueues::check_is_ours(Stream stream) {
  const cuda_like::Gpu::Entry entry(gpu_);
  const Ordinal device = gpu_.hip.get_stream_device.call(stream.handle);
  if (device < 0) {
    return Error(ErrorCode::invalid_argument, "that is not a stream");
  }
  if (device != gpu_.ordinal) {
    return Error(ErrorCode::invalid_argument, "the stream belongs to another device");
  }
  return {};
}

Result<bool> HipQueues::needs_marks(Stream stream) {
  if (stream == Stream{} || is_per_thread(stream)) {
    return false;
  }
  Result<bool> is_captured = is_capturing(stream);
  return is_captured ? !*is_captured : is_captured;
}

Result<Fence> HipQueues::mark(Stream stream) {
  // Recorded under the lock, so that the mark that stays is the later one.
  const std::lock_guard guard(marks_mutex_);
  Result<Fence> fence = GpuQueues::record(stream);
  if (fence) {
    forget_passed_marks();
    last_marks_[stream.handle] = *fence;
  }
  return fence;
}

void HipQueues::forget_passed_marks() {
  if (last_marks_.size() >= sweep_at_) {
    std::erase_if(last_marks_, [](const auto& entry) { return has_passed(entry.second); });
    sweep_at_ = std::max(kLeastToSweep, 2 * last_marks_.size());
  }
}

}  // namespace ullage::detail::hip
