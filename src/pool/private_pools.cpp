#include "pool/private_pools.hpp"

#include <algorithm>
#include <iterator>

namespace ullage::detail {
namespace {

Span* place_in_empty_segment(Placement& placement, Bytes size) {
  const Span* best = nullptr;
  placement.for_each_idle_span(size, [&](const Span& idle) {
    if (idle.is_whole_range() && idle.size >= size && (best == nullptr || idle.size < best->size)) {
      best = &idle;
    }
  });
  return best != nullptr ? placement.place_at(best->address, size) : nullptr;
}

}  // namespace

// These are PyTorch's own sizes, which those who bring a `SegmentSource` have come to expect.
Bytes PrivatePools::segment_size_for(Bytes requested) noexcept {
  if (!is_large_block(requested)) {
    return 2 * kMiB;
  }
  return requested < 10 * kMiB ? 20 * kMiB : round_up(requested, 2 * kMiB);
}

PrivatePoolId PrivatePools::pool_of(const Span& block) noexcept {
  const auto& arena = *static_cast<const Arena*>(block.arena);
  return arena.is_private() ? static_cast<const PrivateArena&>(arena).pool : kNoPool;
}

Placed PrivatePools::place(PrivatePoolId id, Bytes size, Stream stream) {
  PrivatePool& pool = pools[id];
  for (PrivateArena& arena : pool.arenas) {
    if (arena.stream != stream || arena.is_large != is_large_block(size)) {
      continue;
    }
    if (Span* block = pool.never_splits ? place_in_empty_segment(arena.placement, size)
                                        : arena.placement.place({size})) {
      return {&arena, block};
    }
  }
  return {};
}

Placed PrivatePools::place_at(Range block) const {
  PrivateArena* arena = segment_at(block.begin)->arena;
  return {arena, arena->placement.place_at(block.begin, block.size())};
}

Placed PrivatePools::add(PrivatePoolId id, Segment segment, Bytes size, Stream stream) {
  const Tier tier = segment.lender != nullptr ? segment.lender->purpose.tier : Tier::fast;
  std::list<PrivateArena>& arenas = pools[id].arenas;
  auto arena = std::find_if(arenas.begin(), arenas.end(), [&](const PrivateArena& each) {
    return each.stream == stream && each.is_large == is_large_block(size) &&
           each.purpose.tier == tier;
  });
  if (arena == arenas.end()) {
    // The slow tier comes last, and so is tried last.
    arena = arenas.emplace(tier == Tier::fast ? arenas.begin() : arenas.end(), id, stream,
                           is_large_block(size), tier);
  }
  const Range range = segment.range;
  segment.arena = &*arena;
  segments_.emplace(range.begin, std::move(segment));
  arena->placement.fill_vacant(arena->add_addresses(range));
  note_change();
  return place_at(Range::sized(range.begin, size));
}

PrivatePools::Unused PrivatePools::remove_unused(PrivatePoolId only) {
  Unused unused;
  for (auto entry = pools.begin(); entry != pools.end();) {
    PrivatePool& pool = entry->second;
    if (pool.users > 0 || (only != kNoPool && only != entry->first)) {
      ++entry;
      continue;
    }
    for (PrivateArena& arena : pool.arenas) {
      for (const Piece& piece : arena.placement.idle_pages(kFrameworkGranule)) {
        if (piece.span->is_whole_range()) {
          unused.segments.push_back(std::move(segments_.extract(piece.range.begin).mapped()));
          Claim claim = arena.placement.claim(piece);
          arena.remove_addresses(claim);
          note_change();
        }
      }
    }
    pool.arenas.remove_if([](const Arena& arena) { return arena.reserved_bytes == 0; });
    unused.sources.push_back(pool.source);
    entry = pool.arenas.empty() ? pools.erase(entry) : std::next(entry);
  }
  return unused;
}

std::vector<const Span*> PrivatePools::live_blocks_of(PrivatePoolId id) const {
  std::vector<const Span*> blocks;
  if (const auto pool = pools.find(id); pool != pools.end()) {
    for (const Arena& arena : pool->second.arenas) {
      arena.placement.for_each_span([&](const Span& span) {
        if (span.state == SpanState::live) {
          blocks.push_back(&span);
        }
      });
    }
  }
  std::sort(blocks.begin(), blocks.end(), is_at_lower_address);
  return blocks;
}

const Segment* PrivatePools::segment_at(Address address) const noexcept {
  const auto after = segments_.upper_bound(address);
  if (after == segments_.begin() || !std::prev(after)->second.range.contains(address)) {
    return nullptr;
  }
  return &std::prev(after)->second;
}

Bytes PrivatePools::unused_bytes() const noexcept {
  Bytes unused = 0;
  for_each_arena([&](const Arena& arena) {
    unused += arena.purpose.tier == Tier::fast ? arena.reserved_bytes - arena.live.bytes : 0;
  });
  return unused;
}

}  // namespace ullage::detail
