#include "pool/pool_engine.hpp"

#include <new>
#include <utility>

#include "pool/idle_pages.hpp"
#include "pool/live_peak.hpp"

namespace ullage::detail {

PoolEngine::PoolEngine(Backend& backend, EngineOptions options)
    : options_(std::move(options)), pages_(backend, arenas_, options_.budget) {
  while (arenas_.size() <= kLargeArena) {
    arenas_.push_back(std::make_unique<Arena>(capabilities().alignment));
  }
}

PoolEngine::~PoolEngine() {
  pages_.release_all();
}

Result<Block, Refusal> PoolEngine::allocate(Request request, Stream stream) {
  if (const Block block = allocate_quickly(request, stream); block.size() != 0) {
    return block;
  }
  for (;;) {
    Result<Block, Refusal> result = allocate_slowly(request, stream);
    if (result) {
      return result;
    }
    Refusal refusal = result.error();
    if (!reclaim(refusal)) {
      count_refusal(refusal, stream);
      return refusal;
    }
  }
}

Bytes PoolEngine::trim() noexcept {
  const WholePoolLock guard(*this);
  return release_idle(kUnlimited, capabilities().small_page);
}

Bytes PoolEngine::shed(Bytes wanted) noexcept {
  const WholePoolLock guard(*this);
  return release_idle(wanted, capabilities().large_page);
}

Statistics PoolEngine::statistics() noexcept {
  const WholePoolLock guard(*this);
  return gather_statistics();
}

PoolEngine::Stillness PoolEngine::hold_pages_still() {
  return {std::unique_lock(mutex_), pages_.resident()};
}

void PoolEngine::before_fork() noexcept {
  lock();
  release_idle(kUnlimited, capabilities().large_page);
  report_resident();
}

void PoolEngine::after_fork() noexcept {
  // Small blocks are left out: they seldom leave a whole page idle, and there are many of them.
  Arena& large = *arenas_[kLargeArena];
  large.last_shared_serial = large.placement.placed_blocks();
  unlock();
}

Result<Block, Refusal> PoolEngine::allocate_slowly(Request request, Stream stream) {
  const std::size_t arena_index = arena_for(request.size);
  Block block;
  Bytes grown_to = 0;
  {
    const WholePoolLock guard(*this);
    const Bytes resident_before = pages_.resident();
    const Result<const Span*, Shortage> span = place(*arenas_[arena_index], request);
    if (!span) {
      return Refusal{request.size, span.error(), gather_statistics()};
    }
    report_resident();
    block = admit(arena_index, **span, stream);
    cover_live_bytes(*arenas_[arena_index], arenas_);
    grown_to = pages_.resident() > resident_before ? pages_.resident() : 0;
  }
  if (grown_to != 0 && options_.grew) {
    options_.grew(grown_to);
  }
  return block;
}

Result<const Span*, Shortage> PoolEngine::place(Arena& arena, Request request) noexcept {
  try {
    if (const Span* span = arena.placement.place(request)) {
      return span;
    }
    if (std::optional<Shortage> shortage = pages_.provide(arena, request)) {
      return std::move(*shortage);
    }
    arenas_[kLargeArena]->is_crowding = pages_.crowds_the_process();
    return arena.placement.place(request);
  } catch (const std::bad_alloc&) {
    return Shortage{.kind = Shortage::Kind::records};
  }
}

bool PoolEngine::reclaim(const Refusal& refusal) {
  if (!options_.reclaim || !options_.reclaim(refusal.requested)) {
    return false;
  }
  // A reclaimer that claims success and frees nothing must not keep us here for ever.
  const auto frees = [](const Statistics& figures) {
    return figures.allocations - figures.live_blocks;
  };
  return frees(statistics()) != frees(refusal.statistics);
}

void PoolEngine::count_refusal(Refusal& refusal, Stream stream) noexcept {
  const WholePoolLock guard(*this);
  refusal.statistics.refusals = ++refusals_;
  if (options_.sink != nullptr) {
    options_.sink->refused(refusal, stream);
  }
}

void PoolEngine::give_back(Arena& arena, Range range) noexcept {
  const WholePoolLock guard(*this);
  try {
    pages_.release_idle_at(arena, range);
  } catch (const std::bad_alloc&) {
    // The pages stay idle.
  }
}

Bytes PoolEngine::release_idle(Bytes wanted, Bytes page) noexcept {
  const Bytes resident_before = pages_.resident();
  try {
    pages_.release_idle(wanted, page);
  } catch (const std::bad_alloc&) {
    // What is left stays idle, and the result says so.
  }
  return resident_before - pages_.resident();
}

void PoolEngine::report_resident() noexcept {
  if (options_.sink != nullptr && reported_resident_ != pages_.resident()) {
    reported_resident_ = pages_.resident();
    options_.sink->resident_changed(reported_resident_);
  }
}

Statistics PoolEngine::gather_statistics() const noexcept {
  Statistics figures;
  if (pages_.budget() != kUnlimited) {
    figures.budget_bytes = pages_.budget();
  }
  figures.live_peak_bytes = live_peak(arenas_);
  figures.resident_bytes = pages_.resident();
  figures.resident_peak_bytes = pages_.resident_peak();
  figures.idle_bytes = idle_page_bytes(arenas_, capabilities().small_page);
  for (const auto& arena : arenas_) {
    figures.live_bytes += arena->live_bytes;
    figures.live_blocks += arena->placement.live_blocks();
    figures.allocations += arena->placement.placed_blocks();
  }
  figures.stranded_bytes = figures.resident_bytes - figures.live_bytes - figures.idle_bytes;
  figures.refusals = refusals_;
  figures.driver_calls = pages_.driver_calls();
  return figures;
}

void PoolEngine::lock() noexcept {
  mutex_.lock();
  for (const auto& arena : arenas_) {
    arena->lock.lock();
  }
}

void PoolEngine::unlock() noexcept {
  report_resident();
  for (const auto& arena : arenas_) {
    arena->lock.unlock();
  }
  mutex_.unlock();
}

}  // namespace ullage::detail
