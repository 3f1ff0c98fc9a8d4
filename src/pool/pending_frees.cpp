#include "pool/pending_frees.hpp"

#include <algorithm>
#include <array>
#include <utility>

namespace ullage::detail {
namespace {

template <typename T>
void add_once(std::vector<T>& list, T item) {
  if (std::find(list.begin(), list.end(), item) == list.end()) {
    list.push_back(std::move(item));
  }
}

/// A fence after the stream's work so far, or null if recording one would disturb a capture.
Fence mark(StreamUse use) {
  if (use.device->has_capture()) {
    return nullptr;
  }
  const Result<Fence> event = use.device->queues().record_unless_capturing(use.stream);
  return event ? *event : use.device->mark_whole_device();
}

}  // namespace

void PendingFrees::add_use(Span& block, const StreamView& view) {
  if (view.state.graph) {
    add_use(block, view.state.graph);
    return;
  }
  block.has_other_uses = true;
  add_once(uses_[block.address].timelines, view.timeline);
}

void PendingFrees::add_use(Span& block, StreamUse use) {
  block.has_other_uses = true;
  add_once(uses_[block.address].streams, use);
}

void PendingFrees::add_use(Span& block, Fence fence) {
  block.has_other_uses = true;
  std::vector<Fence>& fences = uses_[block.address].fences;
  // A block that lives long may be copied from again and again.
  fences.erase(fences.begin(), std::find_if_not(fences.begin(), fences.end(), has_passed));
  add_once(fences, std::move(fence));
}

void PendingFrees::copy_uses(Address address, Span& successor) {
  if (const auto uses = uses_.find(address); uses != uses_.end()) {
    Uses copy = uses->second;
    uses_[successor.address] = std::move(copy);
    successor.has_other_uses = true;
  }
}

void PendingFrees::add(Arena& arena, Span& block, Fence last_use, DeviceStreams& streams) {
  std::vector<Wait> waits;
  const auto uses = block.has_other_uses ? uses_.find(block.address) : uses_.end();
  if (uses != uses_.end()) {
    for (const Fence& fence : uses->second.fences) {
      waits.push_back({fence});
    }
    for (const std::shared_ptr<Timeline>& timeline : uses->second.timelines) {
      Fence fence = streams.mark(*timeline, /*was_just_found=*/false);
      waits.push_back({timeline->is_outlived() ? streams.mark_whole_device() : std::move(fence)});
    }
    for (const StreamUse use : uses->second.streams) {
      waits.push_back({mark(use), use});
    }
  }
  if (last_use) {
    waits.push_back({std::move(last_use)});
  }
  pending_.push_back({&arena, &block, std::move(waits)});

  if (uses != uses_.end()) {
    uses_.erase(uses);
  }
  block.state = SpanState::pending;
  bytes_ += block.requested();
  arena.pending_bytes += block.requested();
}

bool PendingFrees::collect(const std::function<void(const Span&)>& uses_ended) {
  mark_late();
  // A stream's work ends in order, so nothing behind an unfinished fence needs asking about.
  std::array<StreamUse, 8> stalled;
  std::size_t stalls = 0;
  const auto is_over = [&](const Wait& wait) {
    const bool is_on_stream = wait.stream.device != nullptr;
    if (is_on_stream && std::find(stalled.begin(), stalled.end(), wait.stream) != stalled.end()) {
      return false;
    }
    const bool has_ended = wait.fence && has_passed(wait.fence);
    if (is_on_stream && !has_ended) {
      stalled[stalls++ % stalled.size()] = wait.stream;
    }
    return has_ended;
  };

  const Bytes before = bytes_;
  std::erase_if(pending_, [&](Pending& pending) {
    while (!pending.waits.empty() && is_over(pending.waits.back())) {
      pending.waits.pop_back();
    }
    if (!pending.waits.empty()) {
      return false;
    }
    Span& block = *pending.span;
    if (block.has_other_uses && pending.arena->purpose.owner == Owner::framework) {
      uses_ended(block);
    }
    block.has_other_uses = false;
    bytes_ -= block.requested();
    pending.arena->pending_bytes -= block.requested();
    pending.arena->placement.free(block);
    return true;
  });
  return bytes_ != before;
}

void PendingFrees::list_fences(std::vector<Fence>& fences) {
  mark_late();
  for (const Pending& pending : pending_) {
    for (const Wait& wait : pending.waits) {
      if (wait.fence) {
        fences.push_back(wait.fence);
      }
    }
  }
}

void PendingFrees::list_uses(std::vector<Fence>& fences) const {
  for (const auto& [address, uses] : uses_) {
    fences.insert(fences.end(), uses.fences.begin(), uses.fences.end());
  }
}

void PendingFrees::mark_late() {
  std::vector<Wait> marks;
  for (Pending& pending : pending_) {
    for (Wait& wait : pending.waits) {
      if (!wait.fence) {
        const auto known = std::find_if(marks.begin(), marks.end(), [&](const Wait& each) {
          return each.stream == wait.stream;
        });
        wait = known != marks.end() ? *known
                                    : marks.emplace_back(Wait{mark(wait.stream), wait.stream});
      }
    }
  }
}

}  // namespace ullage::detail
