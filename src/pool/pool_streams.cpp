// The parts of the pool that wait for queued work.

#include <algorithm>
#include <new>
#include <utility>

#include "pool/pool_engine.hpp"

namespace ullage::detail {

Status wait_for(const Fence& fence) {
  Status status = fence->wait();
  return status || has_passed(fence) ? Status() : status;
}

void PoolEngine::distrust_streams(std::function<Fence()> mark_all_work) noexcept {
  const WholePoolLock guard(*this);
  lanes_.distrust_streams(std::move(mark_all_work));
}

bool PoolEngine::add_use(const Block& block, const StreamView& stream) {
  const WholePoolLock guard(*this);
  Span* span = find_live(block);
  if (span != nullptr && options_.streams != nullptr) {
    pending_.add_use(*span, stream);
  }
  return span != nullptr;
}

bool PoolEngine::add_use(const Block& block, Fence fence) {
  const WholePoolLock guard(*this);
  Span* span = find_live(block);
  if (span != nullptr && options_.streams != nullptr) {
    pending_.add_use(*span, std::move(fence));
  }
  return span != nullptr;
}

std::shared_ptr<DeviceWideFence> PoolEngine::find_open_graph() {
  const WholePoolLock guard(*this);
  std::vector<Fence> fences;
  lanes_.list_graphs(fences);
  pending_.list_fences(fences);
  pending_.list_uses(fences);
  for (const Fence& fence : fences) {
    auto graph = std::dynamic_pointer_cast<DeviceWideFence>(fence);
    if (graph && graph->is_open()) {
      return graph;
    }
  }
  return nullptr;
}

Status PoolEngine::wait_for_uses() {
  std::vector<Fence> fences;
  {
    const WholePoolLock guard(*this);
    pending_.list_fences(fences);
    pending_.list_uses(fences);
  }
  for (const Fence& fence : fences) {
    // A graph's own fence passes only when the graph has gone.
    const auto* graph = dynamic_cast<const DeviceWideFence*>(fence.get());
    if (Status status = graph != nullptr && graph->is_open() ? Status() : wait_for(fence);
        !status) {
      return status;
    }
  }
  return {};
}

FreeOutcome PoolEngine::free_in_order(std::size_t arena_index, Address address,
                                      std::uint64_t serial, Stream stream) noexcept {
  try {
    DeviceStreams& streams = *options_.streams;
    const Result<StreamView> view = streams.find(stream);
    if (!view && view.error().code() == ErrorCode::invalid_argument) {
      return FreeOutcome::bad_stream;
    }
    const WholePoolLock guard(*this);
    Arena& arena = arenas_[arena_index];
    Span*& block = arena.placement.find(address);
    if (!matches(block, serial)) {
      return FreeOutcome::not_live;
    }
    const Range range = Range::sized(address, block->requested());
    const std::size_t lane = arena_index / Lanes::kArenasPerLane;
    if (!view) {
      // A device that is lost, or shutting down, is no reason to refuse a free.
      pending_.add(arena, block, streams.mark_whole_device(), streams);
    } else if (lanes_.belongs_to(lane, *view) && !block->has_other_uses) {
      lanes_.note_free(lane, *view);
      arena.placement.free(block);
    } else if (block->has_other_uses) {
      pending_.add(arena, block, streams.mark(*view->timeline, /*was_just_found=*/true), streams);
    } else {
      pending_.add(arena, block, lanes_.mark_free(*view), streams);
    }
    note_freed(arena, range, stream);
    return FreeOutcome::freed;
  } catch (const std::bad_alloc&) {
    return FreeOutcome::no_records;
  }
}

std::vector<Fence> PoolEngine::list_fences() {
  const WholePoolLock guard(*this);
  return gather_fences();
}

std::vector<Fence> PoolEngine::list_fences_for_trim() {
  const WholePoolLock guard(*this);
  // Stopping the whole device is dear, so it is done only if something could then go back.
  const bool is_futile = !lanes_.trusts_streams() && pending_.bytes() == 0 &&
                         idle_bytes(Tier::fast) + idle_bytes(Tier::spill) == 0;
  return is_futile ? std::vector<Fence>() : gather_fences();
}

std::vector<Fence> PoolEngine::gather_fences() {
  std::vector<Fence> fences;
  if (options_.streams != nullptr && !options_.streams->has_capture()) {
    pending_.list_fences(fences);
    lanes_.list_fences(fences);
  }
  // Waiting for the whole device comes last.
  std::stable_partition(fences.begin(), fences.end(), [](const Fence& fence) {
    return dynamic_cast<const DeviceWideFence*>(fence.get()) == nullptr;
  });
  return fences;
}

void PoolEngine::wait_before_trim() noexcept {
  try {
    for (const Fence& fence : list_fences_for_trim()) {
      static_cast<void>(wait_for(fence));
    }
  } catch (const std::bad_alloc&) {
    // What has settled can still go.
  }
}

bool PoolEngine::collect_pending() {
  return pending_.bytes() > 0 && !options_.streams->has_capture() && pending_.collect();
}

void PoolEngine::wait_before_the_end() noexcept {
  if (options_.streams == nullptr) {
    return;
  }
  // A wait fails only on a device that is lost, where no work runs.
  try {
    trim();
    if (supply_->resident() > 0 || (spill_ && spill_->resident() > 0)) {
      static_cast<void>(options_.streams->synchronize_unless_capturing());
      std::vector<Fence> other_devices;
      pending_.list_uses(other_devices);
      for (const Fence& fence : other_devices) {
        static_cast<void>(fence->wait());
      }
    }
  } catch (const std::bad_alloc&) {
    return;
  }
}

}  // namespace ullage::detail
