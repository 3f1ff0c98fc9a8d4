#include "pool/segments.hpp"

#include "pool/growth.hpp"
#include "pool/idle_memory.hpp"
#include "pool/queued_work.hpp"

namespace ullage::detail {

Result<Block, Refusal> Segments::allocate(const PrivateRequest& request) {
  if (const std::optional<Block> block = place(request)) {
    return *block;
  }
  // Otherwise sending a whole model to another process would leave a model's worth of idle pages.
  if (request.replaces != 0 && is_large_block(request.size)) {
    IdleMemory(state_).trim();
  }
  if (Result<Block, Refusal> block = add_segment(request)) {
    return block;
  }
  const bool may_borrow = request.pool == kNoPool && request.replaces == 0;
  if (const auto block = may_borrow ? borrow(request.size, request.stream) : std::nullopt) {
    return *block;
  }

  release_for_a_retry();
  if (const std::optional<Block> block = place(request)) {
    return *block;
  }
  IdleMemory(state_).trim();
  Result<Block, Refusal> block = add_segment(request);
  std::unique_lock guard(framework_.lock);
  const bool may_use_pages = request.replaces == 0 && !pools_.pools[request.pool].source;
  guard.unlock();
  return block || !may_use_pages ? block : add_segment_of_pages(request);
}

std::optional<Block> Segments::borrow(Bytes size, Stream stream) {
  const std::lock_guard guard(state_);
  framework_.blocks.make_room();
  for (const auto& [id, pool] : pools_.pools) {
    if (const Placed placed = pool.lends_on_shortage ? pools_.place(id, size, stream) : Placed{}) {
      return state_.admit_and_cover(placed, stream);
    }
  }
  return std::nullopt;
}

bool Segments::release_unused(PrivatePoolId only) {
  PrivatePools::Unused unused;
  if (!state_.has_capture()) {
    const std::lock_guard guard(state_);
    unused = pools_.remove_unused(only);
  }
  // No event covers a graph's replays, nor a stream that may be gone.
  if (!unused.segments.empty() && !QueuedWork(state_).wait_for_all()) {
    // A peer is being captured, so only this device can be waited for.
    static_cast<void>(state_.options.streams->synchronize_unless_capturing());
  }
  for (const Segment& segment : unused.segments) {
    if (segment.source) {
      segment.source->give_back(to_pointer(segment.range.begin), segment.range.size());
    }
    const std::lock_guard guard(state_);
    if (segment.source) {
      state_.provider->remove_segment(segment.range.size());
    } else {
      segment.lender->placement.free(*segment.loan);
      pools_.note_change();
    }
  }
  return !unused.segments.empty();
}

bool Segments::release_for_a_retry() {
  QueuedWork(state_).wait_for_pending_frees();
  const bool has_released = release_unused(kNoPool);
  const std::lock_guard guard(framework_.lock);
  framework_.listener.retried();
  return has_released;
}

std::optional<Block> Segments::place(const PrivateRequest& request) {
  const std::lock_guard guard(state_);
  framework_.blocks.make_room();
  const Placed placed = pools_.place(request.pool, request.size, request.stream);
  return placed ? std::optional(admit(placed, request)) : std::nullopt;
}

Result<Block, Refusal> Segments::add_segment(const PrivateRequest& request) {
  const Bytes size = PrivatePools::segment_size_for(request.size);
  state_.hooks.before_growth(size);
  // It is declared before the lock, since a source must not end under that.
  std::shared_ptr<SegmentSource> source;
  std::unique_lock guard(state_);
  source = pools_.pools[request.pool].source;
  source = source ? source : framework_.plain_source;
  if (const std::optional<Shortage> shortage = state_.provider->promise_segment(size)) {
    return state_.refusal(request.size, *shortage);
  }
  guard.unlock();
  const Address address = address_of(source->take(size, request.stream.handle));
  guard.lock();
  state_.provider->settle_promise(size, /*was_kept=*/address != 0);
  if (address == 0) {
    return state_.refusal(request.size, {.kind = Shortage::Kind::device});
  }
  framework_.blocks.make_room();
  const Segment segment{Range::sized(address, size), source};
  return admit(pools_.add(request.pool, segment, request.size, request.stream), request);
}

Result<Block, Refusal> Segments::add_segment_of_pages(const PrivateRequest& request) {
  const auto lend = [&](Placed loan) {
    loan.span->state = SpanState::lent;
    framework_.blocks.make_room();
    const Segment segment{.range = loan.span->range(), .lender = loan.arena, .loan = loan.span};
    return admit(pools_.add(request.pool, segment, request.size, request.stream), request);
  };
  // The segment has no tag, since any later block may share it.
  const Request whole{PrivatePools::segment_size_for(request.size), kFrameworkGranule};
  return Growth(state_, whole, request.stream, {.owner = Owner::private_pools}, lend).allocate();
}

Block Segments::admit(Placed placed, const PrivateRequest& request) {
  const Block block = state_.admit_and_cover(placed, request.stream);
  if (request.replaces != 0) {
    state_.pending.copy_uses(request.replaces, *placed.span);
  }
  return block;
}

}  // namespace ullage::detail
