#pragma once

// From the heap's figures to PyTorch's.

#include <algorithm>

#include "framework/tensor_heap.hpp"
#include "releases.hpp"

namespace ullage::pytorch {

inline caching::Stat to_stat(const framework::Tally& tally) {
  return {.current = tally.current,
          .peak = tally.peak,
          .allocated = tally.added,
          .freed = tally.removed};
}

inline caching::StatArray to_stats(const framework::Tallies& tallies) {
  caching::StatArray stats;
  std::transform(tallies.begin(), tallies.end(), stats.begin(), to_stat);
  return stats;
}

inline caching::DeviceStats to_device_stats(const framework::HeapFigures& figures) {
  caching::DeviceStats stats;
  stats.allocation = to_stats(figures.blocks);
  stats.allocated_bytes = to_stats(figures.bytes);
  stats.requested_bytes = to_stats(figures.requested_bytes);
  stats.active = to_stats(figures.active_blocks);
  stats.active_bytes = to_stats(figures.active_bytes);
  stats.segment = to_stats(figures.segments);
  stats.reserved_bytes = to_stats(figures.reserved_bytes);
  for (const auto& [pool, tallies] : figures.reserved_by_pool) {
    set_reserved_bytes(stats, pool, to_stats(tallies));
  }
  // The heap does not split this figure by size, so it all counts as large.
  stats.inactive_split_bytes = to_stats({figures.stranded_bytes, {}, figures.stranded_bytes});
  stats.num_alloc_retries = figures.retries;
  stats.num_ooms = figures.refusals;
  stats.num_sync_all_streams = figures.waits;
  stats.num_device_alloc = figures.growths;
  stats.num_device_free = figures.shrinkages;
  stats.max_split_size = -1;
  return stats;
}

inline caching::SegmentInfo to_segment_info(const framework::SegmentView& view,
                                            c10::DeviceIndex device) {
  using State = framework::BlockView::State;
  caching::SegmentInfo segment;
  segment.device = device;
  segment.address = view.address;
  segment.total_size = view.size;
  segment.stream = static_cast<cudaStream_t>(view.stream);
  segment.is_large = view.is_large;
  segment.is_expandable = view.is_run_of_pages;
  segment.owner_private_pool_id = view.pool;
  for (const framework::BlockView& block : view.blocks) {
    caching::BlockInfo& info = segment.blocks.emplace_back();
    info.size = block.size;
    info.requested_size = block.requested;
    info.allocated = block.state == State::live;
    info.active = block.state != State::free;
    segment.allocated_size += info.allocated ? block.size : 0;
    segment.active_size += info.active ? block.size : 0;
    segment.requested_size += block.requested;
  }
  return segment;
}

inline caching::TraceEntry::Action to_action(framework::HeapEvent::Kind kind) {
  using Kind = framework::HeapEvent::Kind;
  switch (kind) {
    case Kind::allocated:
      return caching::TraceEntry::ALLOC;
    case Kind::freed:
      return caching::TraceEntry::FREE_REQUESTED;
    case Kind::reusable:
      return caching::TraceEntry::FREE_COMPLETED;
    case Kind::segment_added:
      return caching::TraceEntry::SEGMENT_ALLOC;
    case Kind::segment_removed:
      return caching::TraceEntry::SEGMENT_FREE;
    case Kind::mapped:
      return caching::TraceEntry::SEGMENT_MAP;
    case Kind::unmapped:
      break;
  }
  return caching::TraceEntry::SEGMENT_UNMAP;
}

}  // namespace ullage::pytorch
