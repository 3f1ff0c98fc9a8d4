// What a job's host pool does in order to stand in for `malloc`: it lets go of pages as blocks are
// freed, and resizes blocks without copying them.

#include <cstring>
#include <new>

#include "backend/host/host_backend.hpp"
#include "pool/page_supply.hpp"
#include "pool/pool_engine.hpp"

namespace ullage::detail {

void PoolEngine::add_paging(Arena& arena) const noexcept {
  if (options_.paged != nullptr && arena.purpose.tier == Tier::fast && !arena.paging) {
    arena.paging.emplace(options_.paged->pages(), arena.placement, arena.is_large);
  }
}

void PoolEngine::free_paged(Arena& arena, Span*& block, Stream stream) noexcept {
  const Range range = Range::sized(block->address, block->requested());
  const bool must_go = arena.gives_back(*block);
  if (arena.is_large) {
    arena.paging->judge(*block, block->range());
  }
  const Range idle = arena.placement.free(block).range();
  note_freed(arena, range, stream);
  const bool gives_back = arena.paging->let_go(range, idle, arena.live_bytes) || must_go;
  const Bytes kept = arena.paging->kept();
  arena.lock.unlock();

  if (!gives_back && kept > kLargestSmallBlock) {
    options_.kept(kept);
  } else if (gives_back && !idle.whole_pages(options_.paged->pages().large_page()).empty()) {
    options_.before_giving_back();
    give_back(arena, range);
  }
}

std::optional<Address> PoolEngine::resize(Address address, Bytes size, bool may_move) {
  if (options_.before_growth) {
    options_.before_growth(size);
  }
  const WholePoolLock guard(*this);
  for (std::size_t index = 0; index < arenas_.size(); ++index) {
    Arena& arena = arenas_[index];
    Span* block = arena.placement.find(address);
    if (block == nullptr || !arena.paging || arena.presence != Presence::active) {
      continue;
    }
    if (size <= block->requested()) {
      shrink(index, *block, size);
      return address;
    }
    if (!arena.is_large) {
      break;
    }
    if (grow_in_place(index, *block, size)) {
      return address;
    }
    return may_move ? relocate(index, *block, size) : std::nullopt;
  }
  return std::nullopt;
}

void PoolEngine::shrink(std::size_t arena_index, Span& block, Bytes size) {
  Arena& arena = arenas_[arena_index];
  const Range before = Range::sized(block.address, block.requested());
  const Range tail{block.address + size, before.end};
  if (arena.is_large) {
    arena.paging->judge(block, tail);
  }
  const Span* idle = arena.placement.shrink(block, size);
  note_freed(arena, before, {});
  arena.live_bytes += size;
  options_.sink->allocated(block.address, size, {});
  if (idle != nullptr &&
      (arena.paging->let_go(tail, idle->range(), arena.live_bytes) || arena.gives_back(block))) {
    supply_->release_idle_at(arena, tail);
  }
}

bool PoolEngine::grow_in_place(std::size_t arena_index, Span& block, Bytes size) {
  Arena& arena = arenas_[arena_index];
  const Range before = Range::sized(block.address, block.requested());
  if (!arena.placement.grow(block, size) &&
      !(pages_->provide_after(arena, block, size) && arena.placement.grow(block, size))) {
    return false;
  }
  arena.paging->prepare(block, {before.end, block.end()}, options_.find_requester);
  note_freed(arena, before, {});
  report_resident();
  arena.live_bytes += size;
  options_.sink->allocated(block.address, size, {});
  note_rise(arena);
  return true;
}

std::optional<Address> PoolEngine::relocate(std::size_t arena_index, Span& block, Bytes size) {
  Arena& arena = arenas_[arena_index];
  const HostPages& pages = options_.paged->pages();
  const Range old = Range::sized(block.address, block.requested());
  const Range moved = old.whole_pages(pages.small_page());
  // On a large page's boundary, its next move takes whole page tables along.
  const Request request{size, pages.large_page()};
  if (!pages_->provide_instead(arena, request, moved.size())) {
    return std::nullopt;
  }
  Span& successor = *arena.placement.place(request);
  note_freed(arena, old, {});
  admit({arena_index, &successor}, {});
  successor.is_on_trial = true;
  options_.paged->move_contents(moved, successor.address);
  std::memcpy(to_pointer(successor.address + moved.size()), to_pointer(moved.end),
              old.end - moved.end);
  Span& idle = arena.placement.free(arena.placement.find(old.begin));
  note_rise(arena);
  try {
    pages_->release_exactly(arena, {&idle, moved});
  } catch (const std::bad_alloc&) {
    // The addresses stay idle, and have no pages that could be missed.
  }
  return successor.address;
}

}  // namespace ullage::detail
