#include "analysis/verdict/stranding.hpp"

#include <algorithm>
#include <map>

#include "analysis/allocators/player.hpp"

namespace ullage::detail::analysis {
namespace {

using BlocksByAddress = std::span<const Allocation* const>;
using BytesBySite = std::map<FrameId, Bytes>;

/// All of a segment stays while any of its blocks lives, so they share the blame.
void blame_for_segment(const CallStacks& stacks, BlocksByAddress blocks, Range segment,
                       BytesBySite& pinned) {
  Bytes unused = segment.size();
  for (const Allocation* block : blocks) {
    unused = excess_over(unused, block->size);
  }
  for (const Allocation* block : blocks) {
    pinned[stacks.site(block->stack)] += unused / blocks.size();
  }
}

/// Whole pages can go, so each block is blamed for what is left over of the gap after it.
void blame_for_pages(const CallStacks& stacks, BlocksByAddress blocks, Bytes page,
                     BytesBySite& pinned) {
  for (std::size_t index = 0; index + 1 < blocks.size(); ++index) {
    const Allocation& block = *blocks[index];
    const Bytes gap = excess_over(blocks[index + 1]->address, block.address + block.size);
    pinned[stacks.site(block.stack)] += gap % page;
  }
}

BytesBySite blame(const Recording& recording, const DeviceHistory& device, std::size_t count,
                  BlocksByAddress blocks) {
  BytesBySite pinned;
  if (recording.format == Format::ullage_trace) {
    blame_for_pages(recording.stacks, blocks,
                    device.name.starts_with("host") ? kHostPage : kGpuPage, pinned);
    return pinned;
  }
  const auto first_from = [&](Address address) {
    return std::partition_point(blocks.begin(), blocks.end(),
                                [&](const Allocation* block) { return block->address < address; });
  };
  for (const Segment& segment : segments_after(device, count)) {
    const BlocksByAddress inside(first_from(segment.range.begin), first_from(segment.range.end));
    if (device.is_expandable) {
      blame_for_pages(recording.stacks, inside, segment.is_small ? 2 * kMiB : 20 * kMiB, pinned);
    } else {
      blame_for_segment(recording.stacks, inside, segment.range, pinned);
    }
  }
  return pinned;
}

}  // namespace

Stranding find_stranding(const Recording& recording, const DeviceHistory& device,
                         std::size_t count) {
  std::vector<const Allocation*> live;
  for (const Allocation& block : device.blocks) {
    if (block.is_live_after(count)) {
      live.push_back(&block);
    }
  }
  std::stable_sort(live.begin(), live.end(), [](const Allocation* a, const Allocation* b) {
    return a->address < b->address;
  });

  Stranding stranding;
  Bytes most = 0;
  for (const auto& [site, bytes] : blame(recording, device, count, live)) {
    stranding.bytes += bytes;
    if (site != kNoFrame && bytes > most) {
      most = bytes;
      stranding.site = site;
    }
  }
  // A line that pins little is not worth naming.
  if (most < stranding.bytes / 8) {
    stranding.site = kNoFrame;
  }
  return stranding;
}

}  // namespace ullage::detail::analysis
