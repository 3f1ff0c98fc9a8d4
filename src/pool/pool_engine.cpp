#include "pool/pool_engine.hpp"

#include <algorithm>
#include <new>
#include <utility>

#include "pool/live_peak.hpp"
#include "pool/page_supply.hpp"
#include "pool/slab_supply.hpp"

namespace ullage::detail {
namespace {

/// Longer than most training steps, each of which may spill.
constexpr std::chrono::seconds kSpillIsUnusedAfter{5};

std::unique_ptr<Supply> make_supply(std::optional<AnyBackend> backend, const ArenaList& arenas,
                                    Bytes budget) {
  if (!backend) {
    return nullptr;
  }
  if (Backend* const* pages = std::get_if<Backend*>(&*backend)) {
    return std::make_unique<PageSupply>(**pages, arenas, budget);
  }
  return std::make_unique<SlabSupply>(*std::get<SlabBackend*>(*backend), arenas, budget);
}

}  // namespace

PoolEngine::PoolEngine(Backend& backend, EngineOptions options)
    : PoolEngine(AnyBackend(&backend), std::move(options)) {}

PoolEngine::PoolEngine(SlabBackend& backend, EngineOptions options)
    : PoolEngine(AnyBackend(&backend), std::move(options)) {}

PoolEngine::PoolEngine(AnyBackend backend, EngineOptions options)
    : options_(std::move(options)),
      supply_(make_supply(backend, arenas_.active_in(Tier::fast), options_.budget)),
      spill_(make_supply(options_.next_tier, arenas_.active_in(Tier::spill), options_.spill_limit)),
      pages_(dynamic_cast<PageSupply*>(supply_.get())) {}

PoolEngine::~PoolEngine() {
  wait_before_the_end();
  for (const auto& arena : arenas_) {
    supply_for(arena->purpose.tier).release_all(*arena);
  }
}

bool PoolEngine::is_live(const Block& block) noexcept {
  const std::uint64_t arena_index = BlockAccess::arena(block);
  if (arena_index >= arenas_.size()) {
    return false;
  }
  const std::lock_guard guard(arenas_[arena_index].lock);
  return find_live(block) != nullptr;
}

Bytes PoolEngine::trim() noexcept {
  wait_before_trim();
  return trim_without_waiting();
}

Bytes PoolEngine::trim_without_waiting() noexcept {
  const WholePoolLock guard(*this);
  release_idle_spill();
  return release_idle(kUnlimited, Supply::Grain::fine);
}

void PoolEngine::make_way() noexcept {
  const WholePoolLock guard(*this);
  for (Arena* arena : arenas_.active_in(Tier::fast)) {
    arena->is_crowding = supply_->crowds_the_process();
  }
  try {
    pages_->make_way();
  } catch (const std::bad_alloc&) {
    // What is left goes at the next change.
  }
}

Bytes PoolEngine::shed(Bytes wanted) noexcept {
  const WholePoolLock guard(*this);
  return release_idle(wanted, Supply::Grain::coarse);
}

bool PoolEngine::has_unused_spill() noexcept {
  if (!spill_) {
    return false;
  }
  const WholePoolLock guard(*this);
  return std::chrono::steady_clock::now() - last_spill_ > kSpillIsUnusedAfter &&
         idle_bytes(Tier::spill) > 0;
}

void PoolEngine::release_unused_spill() noexcept {
  if (has_unused_spill()) {
    wait_before_trim();
    const WholePoolLock guard(*this);
    release_idle_spill();
  }
}

SpillFigures PoolEngine::spill_figures() noexcept {
  const WholePoolLock guard(*this);
  return {spilled_bytes(), spill_ ? spill_->resident() : 0};
}

bool PoolEngine::set_limit(const std::atomic<Bytes>& limit) noexcept {
  const WholePoolLock guard(*this);
  const Bytes latest = limit;
  if (supply_->resident() > latest) {
    release_idle(kUnlimited, Supply::Grain::fine);
  }
  supply_->set_limit(std::max(latest, supply_->resident()));
  return supply_->resident() <= latest;
}

void PoolEngine::set_budget(Bytes budget) noexcept {
  const WholePoolLock guard(*this);
  if (supply_->resident() > budget) {
    release_idle(supply_->resident() - budget, Supply::Grain::fine);
  }
  supply_->set_budget(budget);
  options_.budget = std::max(options_.budget, budget);
}

void PoolEngine::note_cached(const Block& block) noexcept {
  const WholePoolLock guard(*this);
  cached_ += block.size();
  arenas_[BlockAccess::arena(block)].live_allowance += block.size();
}

void PoolEngine::note_uncached(const Block& block) noexcept {
  const WholePoolLock guard(*this);
  cached_ -= block.size();
  withdraw_allowance(block.size(), arenas_);
}

Bytes PoolEngine::restart_peak() noexcept {
  const WholePoolLock guard(*this);
  const Bytes peak = excess_over(live_peak(arenas_), cached_);
  earlier_peak_ = std::max(earlier_peak_, peak);
  supply_->remember_live_peak(earlier_peak_);
  withdraw_allowance(kUnlimited, arenas_);
  return peak;
}

Statistics PoolEngine::statistics() noexcept {
  const WholePoolLock guard(*this);
  return gather_statistics();
}

Bytes PoolEngine::resident() noexcept {
  const std::lock_guard guard(mutex_);
  return supply_->resident();
}

PoolEngine::Stillness PoolEngine::hold_pages_still() {
  return {std::unique_lock(mutex_), supply_->resident(), driver_calls()};
}

void PoolEngine::before_fork() noexcept {
  lock();
  release_idle_spill();
  release_idle(kUnlimited, Supply::Grain::coarse);
  report_resident();
}

void PoolEngine::after_fork() noexcept {
  // Small blocks are left out: they seldom leave a whole page idle, and there are many of them.
  for (Arena* arena : arenas_.active_in(Tier::fast)) {
    arena->last_shared_serial = arena->is_large ? arena->placement.placed_blocks() : 0;
  }
  unlock();
}

void PoolEngine::give_back(Arena& arena, Range range) noexcept {
  const WholePoolLock guard(*this);
  try {
    if (arena.presence == Presence::active) {
      supply_->release_idle_at(arena, range);
    }
  } catch (const std::bad_alloc&) {
    // The pages stay idle.
  }
}

void PoolEngine::lock_after_collision(Arena& arena) const noexcept {
  if (!is_wholly_locked_.load(std::memory_order_relaxed)) {
    arena.collisions.fetch_add(1, std::memory_order_relaxed);
  }
  arena.lock.lock();
}

bool PoolEngine::note_rise(Arena& arena) noexcept {
  const Bytes before = live_peak(arenas_);
  cover_live_bytes(arena, arenas_);
  const Bytes peak = live_peak(arenas_);
  if (peak > before && options_.sink != nullptr) {
    options_.sink->live_peak_rose(excess_over(peak, cached_));
  }
  return peak > before;
}

Span* PoolEngine::find_live(const Block& block) noexcept {
  const std::uint64_t arena_index = BlockAccess::arena(block);
  if (arena_index >= arenas_.size()) {
    return nullptr;
  }
  Span* span = arenas_[arena_index].placement.find(BlockAccess::address(block));
  const bool is_the_same = span != nullptr && span->serial == BlockAccess::serial(block) &&
                           span->requested() == block.size();
  return is_the_same ? span : nullptr;
}

Bytes PoolEngine::release_idle(Bytes wanted, Supply::Grain grain) noexcept {
  const Bytes resident_before = supply_->resident();
  try {
    collect_pending();
    lanes_.poll();
    supply_->release_idle(wanted, grain);
  } catch (const std::bad_alloc&) {
    // What is left stays idle, and the result says so.
  }
  return resident_before - supply_->resident();
}

void PoolEngine::release_idle_spill() noexcept {
  if (!spill_) {
    return;
  }
  try {
    collect_pending();
    lanes_.poll();
    spill_->release_idle(kUnlimited, Supply::Grain::fine);
  } catch (const std::bad_alloc&) {
    // What is left stays idle.
  }
}

void PoolEngine::note_spilled(const Block& block, Stream stream) noexcept {
  const SpillFigures figures{spilled_bytes(), spill_->resident()};
  spilled_peak_ = std::max(spilled_peak_, figures.live);
  last_spill_ = std::chrono::steady_clock::now();
  if (options_.sink != nullptr) {
    options_.sink->spilled(BlockAccess::address(block), figures, stream);
  }
}

Bytes PoolEngine::idle_bytes(Tier tier) const noexcept {
  Bytes total = 0;
  for (const Arena* arena : arenas_.active_in(tier)) {
    total += supply_for(tier).idle_bytes(*arena);
  }
  return total;
}

Bytes PoolEngine::spilled_bytes() const noexcept {
  Bytes total = 0;
  for (const Arena* arena : arenas_.active_in(Tier::spill)) {
    total += arena->live_bytes;
  }
  return total;
}

std::uint64_t PoolEngine::driver_calls() const noexcept {
  return supply_->driver_calls() + (spill_ ? spill_->driver_calls() : 0);
}

void PoolEngine::report_resident() noexcept {
  if (options_.sink != nullptr && reported_resident_ != supply_->resident()) {
    reported_resident_ = supply_->resident();
    options_.sink->resident_changed(reported_resident_);
  }
}

void PoolEngine::report_addresses() noexcept {
  std::uint64_t changes = 0;
  for (const auto& arena : arenas_) {
    changes += arena->address_changes;
  }
  if (std::exchange(reported_address_changes_, changes) == changes) {
    return;
  }
  try {
    std::vector<Range> reserved;
    for (const auto& arena : arenas_) {
      arena->placement.for_each_reserved_range([&](Range range) { reserved.push_back(range); });
    }
    options_.sink->addresses_changed(reserved);
  } catch (const std::bad_alloc&) {
    // The next change tells it.
  }
}

Statistics PoolEngine::gather_statistics() const noexcept {
  Statistics figures;
  if (supply_->budget() != kUnlimited) {
    figures.budget_bytes = supply_->budget();
  }
  figures.live_peak_bytes = std::max(earlier_peak_, excess_over(live_peak(arenas_), cached_));
  figures.resident_bytes = supply_->resident();
  figures.resident_peak_bytes = supply_->resident_peak();
  figures.spilled_bytes = spilled_bytes();
  figures.spilled_peak_bytes = spilled_peak_;
  for (std::size_t index = 0; index < arenas_.size(); ++index) {
    const Arena& arena = arenas_[index];
    if (arena.presence == Presence::paused) {
      figures.paused_bytes += arena.live_bytes;
    } else if (arena.purpose.tier == Tier::fast) {
      const bool is_kept = lanes_.is_kept_for_graph(index / Lanes::kArenasPerLane);
      (is_kept ? figures.pending_bytes : figures.idle_bytes) += supply_->idle_bytes(arena);
      figures.pending_bytes += arena.pending_bytes;
    }
    figures.live_bytes += arena.live_bytes;
    figures.live_blocks += arena.placement.live_blocks();
    figures.allocations += arena.placement.placed_blocks();
  }
  const Bytes live_here = figures.live_bytes - figures.spilled_bytes - figures.paused_bytes;
  figures.stranded_bytes =
      figures.resident_bytes - live_here - figures.pending_bytes - figures.idle_bytes;
  figures.cached_bytes = std::min(cached_, figures.live_bytes);
  figures.live_bytes -= figures.cached_bytes;
  figures.refusals = refusals_;
  figures.driver_calls = driver_calls();
  return figures;
}

void PoolEngine::lock() noexcept {
  mutex_.lock();
  is_wholly_locked_.store(true, std::memory_order_relaxed);
  for (const auto& arena : arenas_) {
    arena->lock.lock();
  }
}

void PoolEngine::unlock() noexcept {
  report_resident();
  if (options_.sink != nullptr) {
    report_addresses();
  }
  for (const auto& arena : arenas_) {
    arena->lock.unlock();
  }
  is_wholly_locked_.store(false, std::memory_order_relaxed);
  mutex_.unlock();
}

}  // namespace ullage::detail
