#include "commands/report/charts.hpp"

#include <algorithm>
#include <functional>
#include <utility>

#include <fmt/format.h>

namespace ullage::commands {
namespace {

using detail::Address;
using detail::Bytes;
using detail::Range;

using LiveBlocks = std::vector<const analysis::Allocation*>;

/// A smaller gap is only a block's rounding.
constexpr Bytes kSmallestGap = 512;

/// A block, a gap, or a run of small ones.
struct Piece {
  Range range;
  bool starts_region = false;
  Bytes live = 0;
  std::uint64_t blocks = 0;
  const analysis::Allocation* largest = nullptr;
};

LiveBlocks live_blocks_after(const analysis::DeviceHistory& device, std::size_t count) {
  LiveBlocks blocks;
  for (const analysis::Allocation& block : device.blocks) {
    if (block.size > 0 && block.is_live_after(count)) {
      blocks.push_back(&block);
    }
  }
  std::sort(blocks.begin(), blocks.end(),
            [](const auto* left, const auto* right) { return left->address < right->address; });
  return blocks;
}

std::vector<Range> clusters_of(const LiveBlocks& blocks) {
  Bytes live = 0;
  for (const analysis::Allocation* block : blocks) {
    live += block->size;
  }
  const Bytes widest_gap = std::max(live / 4, 4 * detail::kMiB);
  std::vector<Range> clusters;
  for (const analysis::Allocation* block : blocks) {
    if (clusters.empty() || detail::excess_over(block->address, clusters.back().end) > widest_gap) {
      clusters.push_back({block->address, block->address});
    }
    clusters.back().end = std::max(clusters.back().end, block->address + block->size);
  }
  return clusters;
}

/// Cuts each region into its blocks and gaps. Both lists are in order of address.
std::vector<Piece> cut_into_pieces(const std::vector<Range>& regions, const LiveBlocks& blocks) {
  std::vector<Piece> pieces;
  auto next = blocks.begin();
  for (const Range region : regions) {
    Address cursor = region.begin;
    const auto add_gap_up_to = [&](Address end) {
      if (detail::excess_over(end, cursor) >= kSmallestGap) {
        pieces.push_back({{cursor, end}, cursor == region.begin});
      }
    };
    for (; next != blocks.end() && (*next)->address < region.end; ++next) {
      const Range held = Range::sized((*next)->address, (*next)->size).within({cursor, region.end});
      if (!held.empty()) {
        add_gap_up_to(held.begin);
        pieces.push_back({held, held.begin == region.begin, held.size(), 1, *next});
        cursor = held.end;
      }
    }
    add_gap_up_to(region.end);
  }
  return pieces;
}

std::vector<Piece> join_smaller_than(Bytes grain, const std::vector<Piece>& pieces) {
  std::vector<Piece> joined;
  for (const Piece& piece : pieces) {
    if (joined.empty() || joined.back().range.size() >= grain || piece.range.size() >= grain) {
      joined.push_back(piece);
      continue;
    }
    Piece& run = joined.back();
    run.range.end += piece.range.size();
    run.live += piece.live;
    run.blocks += piece.blocks;
    if (run.largest == nullptr || (piece.blocks > 0 && piece.largest->size > run.largest->size)) {
      run.largest = piece.largest;
    }
  }
  return joined;
}

/// The figures once `count` events have happened.
struct Level {
  std::size_t count = 0;
  Bytes live = 0;
  Bytes reserved = 0;
  std::vector<Bytes> by_site;  ///< With one more at the end, for all other sites.
};

/// The level at the start, then the highest in each run of `stride` events, then the one at the
/// end.
std::vector<Level> sample_levels(const analysis::CallStacks& stacks,
                                 const analysis::DeviceHistory& device,
                                 const std::vector<analysis::FrameId>& sites, std::size_t stride) {
  Level level{0, device.initial_live, device.initial_reserved,
              std::vector<Bytes>(sites.size() + 1)};
  const auto share_of_site = [&](const analysis::Allocation& block) -> Bytes& {
    const auto place = std::find(sites.begin(), sites.end(), stacks.site(block.stack));
    return level.by_site[static_cast<std::size_t>(place - sites.begin())];
  };
  for (const analysis::Allocation& block : device.blocks) {
    share_of_site(block) += block.is_live_after(0) ? block.size : 0;
  }

  std::vector<Level> levels{level};
  for (const analysis::Event& event : device.events) {
    const bool starts_run = level.count++ % stride == 0;
    level.reserved += event.reserved_change();
    if (const Bytes change = event.live_change(); change != 0) {
      level.live += change;
      share_of_site(device.blocks[event.block]) += change;
    }
    Level& highest = starts_run ? levels.emplace_back(level) : levels.back();
    const Bytes most_reserved = std::max(highest.reserved, level.reserved);
    if (level.live > highest.live) {
      highest = level;
    }
    highest.reserved = most_reserved;
  }
  if (stride > 1) {
    levels.push_back(level);
  }
  return levels;
}

/// How much `figure` changes from each level to the next, starting from 0.
Json differences_of(const std::vector<Level>& levels, const auto& figure) {
  Json column = Json::array();
  std::uint64_t last = 0;
  for (const Level& level : levels) {
    const std::uint64_t value = std::invoke(figure, level);
    column.push_back(static_cast<std::int64_t>(value - std::exchange(last, value)));
  }
  return column;
}

}  // namespace

Json address_map_json(const analysis::Recording& recording, const analysis::DeviceHistory& device,
                      std::size_t count, std::size_t most_pieces, FrameTable& frames) {
  const LiveBlocks blocks = live_blocks_after(device, count);
  const bool has_segments = recording.format == analysis::Format::pytorch_snapshot;
  std::vector<Range> regions;
  if (has_segments) {
    for (const analysis::Segment& segment : analysis::segments_after(device, count)) {
      regions.push_back(segment.range);
    }
  } else {
    regions = clusters_of(blocks);
  }
  std::vector<Piece> pieces = cut_into_pieces(regions, blocks);

  Bytes span = 0;
  Bytes in_gaps = 0;
  Bytes largest_gap = 0;
  std::size_t gaps = 0;
  for (const Piece& piece : pieces) {
    span += piece.range.size();
    if (piece.blocks == 0) {
      ++gaps;
      in_gaps += piece.range.size();
      largest_gap = std::max(largest_gap, piece.range.size());
    }
  }
  if (pieces.size() > most_pieces) {
    // At worst, every other piece stays smaller than the grain.
    pieces = join_smaller_than(2 * (span / most_pieces), pieces);
  }

  Json rows = Json::array();
  for (const Piece& piece : pieces) {
    const analysis::StackId stack = piece.blocks > 0 ? piece.largest->stack : analysis::kNoStack;
    const std::int64_t site = frames.index_if_room(recording.stacks, recording.stacks.site(stack));
    rows.push_back(Json::array({fmt::format("{:x}", piece.range.begin), piece.range.size(),
                                piece.live, piece.blocks, site, piece.starts_region ? 1 : 0}));
  }
  return {{"has_segments", has_segments},
          {"regions", regions.size()},
          {"gaps", gaps},
          {"gap_bytes", in_gaps},
          {"largest_gap_bytes", largest_gap},
          {"pieces", std::move(rows)}};
}

Json timeline_json(const analysis::CallStacks& stacks, const analysis::DeviceHistory& device,
                   const std::vector<analysis::FrameId>& sites, std::size_t most_points,
                   FrameTable& frames) {
  const std::size_t stride = device.events.size() / most_points + 1;
  const std::vector<Level> levels = sample_levels(stacks, device, sites, stride);
  const auto microseconds = [&](const Level& level) {
    return level.count > 0 ? device.events[level.count - 1].time_ns / 1000 : 0;
  };
  Json by_site = Json::array();
  for (std::size_t site = 0; site < sites.size(); ++site) {
    by_site.push_back(differences_of(levels, [&](const Level& at) { return at.by_site[site]; }));
  }
  std::vector<Bytes> requests;
  std::vector<std::int64_t> requesters;
  for (const Level& level : levels) {
    const analysis::Event* event = level.count > 0 ? &device.events[level.count - 1] : nullptr;
    const bool is_request = event != nullptr && event->action == analysis::Action::allocate;
    requests.push_back(is_request ? event->size : 0);
    requesters.push_back(is_request ? frames.index_if_room(stacks, stacks.site(event->stack))
                                    : FrameTable::kNone);
  }
  return {{"stride", stride},
          {"counts", differences_of(levels, &Level::count)},
          {"microseconds", differences_of(levels, microseconds)},
          {"live", differences_of(levels, &Level::live)},
          {"reserved", differences_of(levels, &Level::reserved)},
          {"by_site", std::move(by_site)},
          {"requests", requests},
          {"requesters", requesters}};
}

}  // namespace ullage::commands
