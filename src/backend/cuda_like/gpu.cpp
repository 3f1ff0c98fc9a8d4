#include "backend/cuda_like/gpu.hpp"

#include "core/size_text.hpp"

namespace ullage::detail::cuda_like {
namespace {

/// The device of this thread's innermost `Entry`.
constinit thread_local const Gpu* entered = nullptr;

}  // namespace

Result<Bytes> Gpu::free_bytes() const {
  const RelaxedCapture relaxed(*this);
  std::size_t free = 0;
  std::size_t total = 0;
  const Status status = call(api.get_memory_info, &free, &total);
  return result_of(status, Bytes{free});
}

Bytes Gpu::known_room() const {
  const Result<Bytes> free = features.is_unified ? kUnlimited : free_bytes();
  return free ? *free : kUnlimited;
}

Status Gpu::check_fits(Bytes size, const RoomCheck& check_room) const {
  if (size > features.total) {
    return Error(ErrorCode::out_of_memory, "the device has only " + format_size(features.total));
  }
  return check_room(size);
}

Status Gpu::check_reachable_from(const Gpu& peer) const {
  int can_reach = 0;
  Status status = api.call(api.can_access_peer, &can_reach, peer.ordinal, ordinal);
  if (status && can_reach == 0) {
    return Error(ErrorCode::unavailable,
                 "these two devices have no peer access; copy_from works without it");
  }
  return status;
}

Gpu::Entry::Entry(const Gpu& gpu) noexcept
    : gpu_(gpu), outer_(entered), switch_(outer_ == &gpu ? Switch{} : gpu.enter()) {
  entered = switch_.code == kSuccess ? &gpu : nullptr;
}

Gpu::Entry::~Entry() {
  entered = outer_;
  if (switch_.is_made) {
    gpu_.leave(switch_);
  }
}

RelaxedCapture::RelaxedCapture(const Gpu& gpu) noexcept : entry_(gpu), api_(gpu.api) {
  has_changed_ = api_.try_call(api_.exchange_capture_mode, &mode_) == kSuccess;
}

RelaxedCapture::~RelaxedCapture() {
  if (has_changed_) {
    api_.try_call(api_.exchange_capture_mode, &mode_);
  }
}

}  // namespace ullage::detail::cuda_like
