#include "pool/queued_work.hpp"

#include <algorithm>
#include <utility>

namespace ullage::detail {
namespace {

/// A graph's own fence passes only when the graph has gone.
std::shared_ptr<DeviceWideFence> as_open_graph(const Fence& fence) {
  auto graph = std::dynamic_pointer_cast<DeviceWideFence>(fence);
  return graph && graph->is_open() ? graph : nullptr;
}

}  // namespace

Status wait_for(const Fence& fence) {
  Status status = fence->wait();
  return status || has_passed(fence) ? Status() : status;
}

void QueuedWork::assume_unrecorded_uses() const noexcept {
  const std::lock_guard guard(state_);
  state_.lanes.assume_unrecorded_uses();
}

void QueuedWork::add_peer(DeviceStreams& peer) const {
  const std::lock_guard guard(state_);
  state_.lanes.peers.insert(&peer);
}

template <typename Use>
bool QueuedWork::add_any_use(const Block& block, const Use& use) const {
  const std::lock_guard guard(state_);
  Arena* arena = state_.arenas.find(block);
  Span* span = arena != nullptr ? arena->find_live(block) : nullptr;
  if (span != nullptr && state_.options.streams != nullptr) {
    state_.pending.add_use(*span, use);
  }
  return span != nullptr;
}

bool QueuedWork::add_use(const Block& block, const StreamView& stream) const {
  return add_any_use(block, stream);
}

bool QueuedWork::add_use(const Block& block, const Fence& fence) const {
  return add_any_use(block, fence);
}

std::shared_ptr<DeviceWideFence> QueuedWork::find_open_graph() const {
  const std::lock_guard guard(state_);
  std::vector<Fence> fences;
  state_.lanes.list_graphs(fences);
  state_.pending.list_fences(fences);
  state_.pending.list_uses(fences);
  const auto open = std::find_if(fences.begin(), fences.end(), as_open_graph);
  return open != fences.end() ? as_open_graph(*open) : nullptr;
}

std::vector<Fence> QueuedWork::fences_over_freed_memory() const {
  std::vector<Fence> fences;
  if (state_.options.streams != nullptr && !state_.has_capture()) {
    state_.pending.list_fences(fences);
    state_.lanes.list_fences(fences);
  }
  std::stable_partition(fences.begin(), fences.end(), [](const Fence& fence) {
    return dynamic_cast<const DeviceWideFence*>(fence.get()) == nullptr;
  });
  return fences;
}

void QueuedWork::wait_for_pending_frees() const {
  std::vector<Fence> fences;
  std::unique_lock guard(state_);
  if (!state_.has_capture()) {
    state_.pending.list_fences(fences);
  }
  guard.unlock();
  for (const Fence& fence : fences) {
    // The stream's own next call reports any failure.
    static_cast<void>(fence->wait());
  }
  guard.lock();
  state_.collect_pending();
}

Status QueuedWork::wait_for_all() const {
  if (state_.options.streams == nullptr) {
    return {};
  }
  std::unique_lock guard(state_);
  std::set<DeviceStreams*> devices = state_.lanes.peers;
  devices.insert(state_.options.streams);
  std::vector<Fence> fences;
  state_.pending.list_fences(fences);
  state_.pending.list_uses(fences);
  guard.unlock();

  for (DeviceStreams* device : devices) {
    if (device->has_capture()) {
      return Error(ErrorCode::invalid_argument,
                   "that waits for the device, which cannot be done during a graph's capture");
    }
    if (Status status = device->synchronize_unless_capturing(); !status) {
      return status;
    }
  }
  for (const Fence& fence : fences) {
    if (Status status = as_open_graph(fence) ? Status() : wait_for(fence); !status) {
      return status;
    }
  }
  return {};
}

void QueuedWork::wait_before_the_end() const {
  // A wait fails only on a device that is lost, where no work runs.
  static_cast<void>(state_.options.streams->synchronize_unless_capturing());
  std::vector<Fence> other_devices;
  state_.pending.list_uses(other_devices);
  for (const Fence& fence : other_devices) {
    static_cast<void>(fence->wait());
  }
}

}  // namespace ullage::detail
