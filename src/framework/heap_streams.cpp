// Blocks that a second stream uses, and captures.

#include <algorithm>

#include "framework/heap.hpp"

namespace ullage::detail {

bool Heap::record_stream(void* address, framework::TensorHeap& user, void* stream) noexcept {
  // An event must be made on its stream's own device, which may be a peer.
  auto& owner = static_cast<Heap&>(user);
  const StreamUse use{owner.open() ? owner.streams_ : nullptr, {stream}};
  if (!is_usable()) {
    return false;
  }
  const Guard guard(lock_);
  HeldBlock* block = live_.find(address_of(address));
  if (block == nullptr || use.device == nullptr || use == StreamUse{streams_, block->stream}) {
    return block != nullptr;
  }
  std::vector<StreamUse>& uses = other_streams_[block->address];
  if (std::find(uses.begin(), uses.end(), use) == uses.end()) {
    uses.push_back(use);
  }
  block->has_other_streams = true;
  return true;
}

void Heap::begin_capture() noexcept {
  if (open()) {
    streams_->begin_capture();
  }
}

void Heap::end_capture() noexcept {
  if (is_usable() && streams_->has_capture()) {
    streams_->end_capture();
    const Guard guard(lock_);
    live_.for_each([](HeldBlock& block) { block.was_live_in_a_capture = true; });
  }
}

void Heap::wait_for_freed_blocks() {
  if (streams_->has_capture()) {
    return;
  }
  std::vector<Fence> fences;
  {
    const std::lock_guard guard(waits_mutex_);
    for (StreamWaits& stream : stream_waits_) {
      stream.mark();
      if (!stream.waits.empty() && stream.waits.back().fence) {
        fences.push_back(stream.waits.back().fence);
      }
    }
  }
  for (const Fence& fence : fences) {
    // The stream's own next call reports any failure.
    static_cast<void>(fence->wait());
  }
  collect_finished();
  const Guard guard(lock_);
  ++measured_.waits;
}

void Heap::begin_waiting(const HeldBlock& block, std::unique_lock<SpinLock> guard) {
  const std::vector<StreamUse> uses = std::move(other_streams_.extract(block.address).mapped());
  tallies_.begin_waiting(block.requested);
  waiting_[block.address] = {block, uses.size()};
  guard.unlock();

  const std::lock_guard waits_guard(waits_mutex_);
  for (const StreamUse& use : uses) {
    const auto found = std::find_if(stream_waits_.begin(), stream_waits_.end(),
                                    [&](const StreamWaits& each) { return each.use == use; });
    StreamWaits& stream =
        found != stream_waits_.end() ? *found : stream_waits_.emplace_back(StreamWaits{use});
    stream.waits.push_back({block.address});
    stream.mark();
  }
}

void Heap::collect_finished() {
  if (!is_usable() || streams_->has_capture()) {
    return;
  }
  const std::lock_guard waits_guard(waits_mutex_);
  for (StreamWaits& stream : stream_waits_) {
    stream.mark();
    // A stream's work ends in order, so nothing behind an unfinished fence needs asking about.
    auto& waits = stream.waits;
    for (; !waits.empty() && waits.front().fence && has_passed(waits.front().fence);
         waits.pop_front()) {
      const Guard guard(lock_);
      end_wait(waits.front().block);
    }
  }
  std::erase_if(stream_waits_, [](const StreamWaits& stream) { return stream.waits.empty(); });
}

void Heap::end_wait(Address block) {
  const auto waiting = waiting_.find(block);
  if (--waiting->second.streams_left == 0) {
    tallies_.end_waiting(waiting->second.block.requested);
    make_reusable(waiting->second.block);
    waiting_.erase(waiting);
  }
}

void Heap::StreamWaits::mark() {
  if (waits.empty() || waits.back().fence || use.device->has_capture()) {
    return;
  }
  Queues& queues = use.device->queues();
  const Result<bool> is_capturing = queues.is_capturing(use.stream);
  if (is_capturing && *is_capturing) {
    return;
  }
  const Result<Fence> event = is_capturing ? queues.record(use.stream) : is_capturing.error();
  const Fence fence = event ? *event : use.device->mark_whole_device();
  for (auto wait = waits.rbegin(); wait != waits.rend() && !wait->fence; ++wait) {
    wait->fence = fence;
  }
}

}  // namespace ullage::detail
