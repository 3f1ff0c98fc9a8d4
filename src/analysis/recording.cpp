#include "analysis/recording.hpp"

#include <map>

namespace ullage::detail::analysis {
namespace {

using SegmentsByEnd = std::map<Address, Segment>;

void cut_out(SegmentsByEnd& segments, Range range) {
  auto entry = segments.upper_bound(range.begin);
  while (!range.empty() && entry != segments.end() && entry->second.range.begin < range.end) {
    Segment before = entry->second;
    if (before.range.end > range.end) {
      entry->second.range.begin = range.end;
    } else {
      entry = segments.erase(entry);
    }
    if (before.range.begin < range.begin) {
      before.range.end = range.begin;
      segments.emplace(range.begin, before);
    }
  }
}

void put_in(SegmentsByEnd& segments, const Segment& segment) {
  if (!segment.range.empty()) {
    cut_out(segments, segment.range);
    segments.emplace(segment.range.end, segment);
  }
}

/// Events do not say, but PyTorch gives only small blocks memory in such units.
bool is_for_small_blocks(Bytes size, bool is_expandable) {
  return is_expandable ? size % (20 * kMiB) != 0 : size == 2 * kMiB;
}

}  // namespace

std::vector<Segment> segments_after(const DeviceHistory& device, std::size_t count) {
  SegmentsByEnd segments;
  for (const Segment& segment : device.final_segments) {
    put_in(segments, segment);
  }
  for (std::size_t index = device.events.size(); index > count; --index) {
    const Event& event = device.events[index - 1];
    const Range range = Range::sized(event.address, event.size);
    if (event.action == Action::reserve) {
      cut_out(segments, range);
    } else if (event.action == Action::release) {
      put_in(segments,
             {range, event.stream, is_for_small_blocks(event.size, device.is_expandable)});
    }
  }

  std::vector<Segment> listed;
  for (const auto& [end, segment] : segments) {
    const bool continues_run = device.is_expandable && !listed.empty() &&
                               listed.back().range.end == segment.range.begin &&
                               listed.back().stream == segment.stream;
    if (continues_run) {
      listed.back().range.end = end;
    } else {
      listed.push_back(segment);
    }
  }
  return listed;
}

}  // namespace ullage::detail::analysis
