// What the pool does when the hot path cannot serve, in order of cost.

#include <new>
#include <thread>
#include <utility>

#include "pool/live_peak.hpp"
#include "pool/pool_engine.hpp"

namespace ullage::detail {
namespace {

bool is_final(const Result<Block, Refusal>& result) {
  return result || result.error().shortage.kind == Shortage::Kind::fault;
}

bool is_worth_waiting_for(const Result<Block, Refusal>& result) {
  return !is_final(result) && !result.error().shortage.is_certain;
}

bool is_cured_by_spill(const Shortage& shortage) {
  return shortage.kind == Shortage::Kind::budget || shortage.kind == Shortage::Kind::device;
}

Shortage fault(const Error& error) {
  return {.kind = Shortage::Kind::fault, .driver_error = error};
}

}  // namespace

Result<Block, Refusal> PoolEngine::allocate(Request request, Stream stream, Terms terms) {
  if (terms.tag == kNoTag) {
    avoid_collisions(request, stream);
    if (const Block block = allocate_quickly(request, stream); block.size() != 0) {
      return block;
    }
    if (const Block block = allocate_within_lane(request, stream); block.size() != 0) {
      return block;
    }
  }
  if (options_.before_growth) {
    options_.before_growth(request.size);
  }
  Result<Block, Refusal> result = allocate_with_reclaim({request, stream, {.tag = terms.tag}});
  if (!result && spill_ && terms.may_spill && is_cured_by_spill(result.error().shortage)) {
    result = spill({request, stream, {.tier = Tier::spill}}, result.error());
  }
  if (is_final(result)) {
    return result;
  }
  Refusal refusal = result.error();
  if (terms.may_spill && terms.counts_refusal) {
    count_refusal(refusal, stream);
  }
  return refusal;
}

void PoolEngine::avoid_collisions(Request request, Stream stream) noexcept {
  const std::size_t lane = lanes_.guess(stream);
  if (lane == Lanes::kNoLane) {
    return;
  }
  std::atomic<unsigned>& collisions = arenas_[arena_for(request.size, lane)].collisions;
  if (collisions.load(std::memory_order_relaxed) < kCollisionsToSeparate) {
    return;
  }
  const WholePoolLock guard(*this);
  collisions = 0;
  try {
    lanes_.separate_thread(stream, lane, supply_->alignment());
  } catch (const std::bad_alloc&) {
    // The threads go on sharing.
  }
}

Block PoolEngine::allocate_within_lane(Request request, Stream stream) noexcept {
  const std::size_t lane = lanes_.guess(stream);
  if (lane == Lanes::kNoLane) {
    return {};
  }
  Arena& small = arenas_[lane * Lanes::kArenasPerLane + kSmallArena];
  Arena& large = arenas_[lane * Lanes::kArenasPerLane + kLargeArena];
  Arena& borrower = arenas_[arena_for(request.size, lane)];
  {
    const std::lock_guard first(small.lock);
    const std::lock_guard second(large.lock);
    const Bytes live = borrower.live_bytes + request.size;
    borrow_allowance(borrower, live, borrower.is_large ? small : large);
  }
  return allocate_quickly(request, stream);
}

Result<Block, Refusal> PoolEngine::allocate_with_reclaim(const Order& order) {
  // Other threads may refill the caches, or be half way through emptying them.
  int cache_rounds_left = 8;
  for (;;) {
    Result<Block, Refusal> result = allocate_patiently(order);
    if (is_final(result)) {
      return result;
    }
    const Refusal& refusal = result.error();
    if (refusal.statistics.cached_bytes > 0 && cache_rounds_left > 0) {
      --cache_rounds_left;
      options_.release_cached();
      std::this_thread::yield();
    } else if (!reclaim(refusal)) {
      return result;
    }
  }
}

Result<Block, Refusal> PoolEngine::spill(const Order& order, Refusal refusal) {
  Result<Block, Refusal> result = allocate_patiently(order);
  if (!is_final(result)) {
    refusal.of_spill = result.error().shortage;
    return refusal;
  }
  if (result && options_.spilled) {
    options_.spilled(order.request.size);
  }
  return result;
}

Result<Block, Refusal> PoolEngine::allocate_patiently(const Order& order) {
  try {
    const Result<StreamView> view = find_stream(options_.streams, order.stream);
    if (!view) {
      return Refusal{order.request.size, fault(view.error()), {}};
    }
    Result<Block, Refusal> result = allocate_slowly(order, *view, /*waits=*/false);
    if (!is_worth_waiting_for(result) || options_.streams == nullptr) {
      return result;
    }
    // It waits with no lock held, and for no more work than it must.
    for (const Fence& fence : list_fences()) {
      if (has_passed(fence)) {
        continue;
      }
      result = allocate_slowly(order, *view, /*waits=*/false);
      if (is_final(result)) {
        return result;
      }
      if (const Status status = wait_for(fence); !status) {
        return Refusal{order.request.size, fault(status.error()), {}};
      }
    }
    result = allocate_slowly(order, *view, /*waits=*/false);
    // Other threads may keep freeing on busy streams, so the last try holds them off.
    return is_final(result) ? result : allocate_slowly(order, *view, /*waits=*/true);
  } catch (const std::bad_alloc&) {
    return Refusal{order.request.size, {.kind = Shortage::Kind::records}, statistics()};
  }
}

Result<Block, Refusal> PoolEngine::allocate_slowly(const Order& order, const StreamView& view,
                                                   bool waits) {
  Block block;
  Bytes grown_to = 0;
  {
    const WholePoolLock guard(*this);
    const Bytes resident_before = supply_->resident();
    const Result<Placed, Shortage> placed = place(order, view, waits);
    if (!placed) {
      return Refusal{order.request.size, placed.error(), gather_statistics()};
    }
    Arena& arena = arenas_[placed->arena_index];
    report_resident();
    block = admit(*placed, order.stream);
    const bool is_new_peak = note_rise(arena);
    if (order.purpose.tier == Tier::spill) {
      note_spilled(block, order.stream);
    } else if (is_new_peak || supply_->resident() > resident_before) {
      supply_->keep_headroom(arena);
    }
    grown_to = supply_->resident() > resident_before ? supply_->resident() : 0;
  }
  if (grown_to != 0 && options_.grew) {
    options_.grew(grown_to);
  }
  return block;
}

Result<PoolEngine::Placed, Shortage> PoolEngine::place(const Order& order, const StreamView& view,
                                                       bool waits) {
  for (const Fence& fence : waits ? gather_fences() : std::vector<Fence>()) {
    if (const Status status = wait_for(fence); !status) {
      return fault(status.error());
    }
  }
  const Request request = order.request;
  const std::optional<std::size_t> lane = choose_lane(order, view);
  if (!lane) {
    const Error error(ErrorCode::out_of_memory, "graphs and tags keep all of its lanes");
    return shortage_of(Shortage::Kind::records, error);
  }
  const std::size_t arena_index = arena_for(request.size, *lane);
  Placement& placement = arenas_[arena_index].placement;
  Span* span = placement.place(request);
  if (span == nullptr && collect_pending()) {
    span = placement.place(request);
  }
  if (span != nullptr) {
    return Placed{arena_index, span};
  }
  return grow(*lane, request);
}

std::optional<std::size_t> PoolEngine::choose_lane(const Order& order, const StreamView& view) {
  const Bytes granule = supply_for(order.purpose.tier).alignment();
  if (order.purpose != Purpose{}) {
    return lanes_.take(view, order.purpose, granule);
  }
  if (options_.streams == nullptr) {
    return lanes_.take_by_handle(order.stream, granule);
  }
  return options_.is_host_visible ? 0 : lanes_.take(view, order.purpose, granule);
}

Result<PoolEngine::Placed, Shortage> PoolEngine::grow(std::size_t lane, Request request) {
  const std::size_t arena_index = arena_for(request.size, lane);
  Arena& arena = arenas_[arena_index];
  add_paging(arena);
  lanes_.poll_for(lane);
  Supply& supply = supply_for(arena.purpose.tier);
  std::optional<Shortage> shortage = supply.provide(arena, request);
  if (shortage && shortage->kind != Shortage::Kind::fault && !shortage->is_certain) {
    if (const std::optional<Placed> borrowed = borrow(lane, request)) {
      return *borrowed;
    }
    shortage = supply.provide_dearly(arena, request, std::move(*shortage));
  }
  if (shortage) {
    return std::move(*shortage);
  }
  const bool is_crowding = supply_->crowds_the_process();
  for (Arena* each : arenas_.active_in(Tier::fast)) {
    each->is_crowding = is_crowding && (each->is_large || each->paging);
  }
  return Placed{arena_index, arena.placement.place(request)};
}

std::optional<PoolEngine::Placed> PoolEngine::borrow(std::size_t lane, Request request) {
  const Purpose purpose = arenas_[arena_for(request.size, lane)].purpose;
  for (std::size_t index = 0; index < arenas_.size(); ++index) {
    const bool is_free = !arenas_[index].is_busy || index / Lanes::kArenasPerLane == lane;
    const bool is_usable = is_free && arenas_[index].serves(purpose);
    if (Span* span = is_usable ? arenas_[index].placement.place(request) : nullptr) {
      return Placed{index, span};
    }
  }
  return std::nullopt;
}

bool PoolEngine::reclaim(const Refusal& refusal) {
  if (!options_.reclaim || refusal.shortage.kind == Shortage::Kind::block_size ||
      !options_.reclaim(refusal.requested)) {
    return false;
  }
  // A reclaimer that claims success and frees nothing must not keep us here for ever.
  const auto frees = [](const Statistics& figures) {
    return figures.allocations - figures.live_blocks;
  };
  const Statistics now = statistics();
  return frees(now) != frees(refusal.statistics) ||
         now.paused_bytes > refusal.statistics.paused_bytes;
}

void PoolEngine::count_refusal(Refusal& refusal, Stream stream) noexcept {
  const WholePoolLock guard(*this);
  refusal.statistics.refusals = ++refusals_;
  if (options_.sink != nullptr) {
    options_.sink->refused(refusal, stream);
  }
}

}  // namespace ullage::detail
