#pragma once

// From the allocator's figures to PyTorch's.

#include <algorithm>

#include "adapters/pytorch/torch_abi.hpp"
#include "releases.hpp"

namespace ullage::pytorch {

inline caching::Stat to_stat(const torch_abi::Stat& stat) {
  return {
      .current = stat.current, .peak = stat.peak, .allocated = stat.added, .freed = stat.removed};
}

inline caching::StatArray to_stats(const torch_abi::StatArray& stat_array) {
  caching::StatArray stats;
  std::transform(stat_array.begin(), stat_array.end(), stats.begin(), to_stat);
  return stats;
}

inline caching::DeviceStats to_device_stats(const torch_abi::Stats& figures) {
  caching::DeviceStats stats;
  stats.allocation = to_stats(figures.blocks);
  stats.allocated_bytes = to_stats(figures.bytes);
  stats.requested_bytes = to_stats(figures.requested_bytes);
  stats.active = to_stats(figures.active_blocks);
  stats.active_bytes = to_stats(figures.active_bytes);
  stats.segment = to_stats(figures.segments);
  stats.reserved_bytes = to_stats(figures.reserved_bytes);
  for (const auto& [pool, stat_array] : figures.reserved_by_pool) {
    set_reserved_bytes(stats, pool, to_stats(stat_array));
  }
  // The allocator does not split this figure by size, so it all counts as large.
  stats.inactive_split_bytes = to_stats({figures.stranded_bytes, {}, figures.stranded_bytes});
  stats.num_alloc_retries = figures.retries;
  stats.num_ooms = figures.refusals;
  stats.num_sync_all_streams = figures.waits;
  stats.num_device_alloc = figures.growths;
  stats.num_device_free = figures.shrinkages;
  stats.max_split_size = -1;
  return stats;
}

inline caching::SegmentInfo to_segment_info(const torch_abi::SegmentView& view,
                                            c10::DeviceIndex device) {
  using State = torch_abi::BlockView::State;
  caching::SegmentInfo segment;
  segment.device = device;
  segment.address = view.address;
  segment.total_size = view.size;
  segment.stream = static_cast<cudaStream_t>(view.stream);
  segment.is_large = view.is_large;
  segment.is_expandable = view.is_run_of_pages;
  segment.owner_private_pool_id = view.pool;
  for (const torch_abi::BlockView& block : view.blocks) {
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

inline caching::TraceEntry::Action to_action(torch_abi::Event::Kind kind) {
  using Kind = torch_abi::Event::Kind;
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
