// Private pools: their users, their segments and their checkpoints.

#include <algorithm>

#include "framework/heap.hpp"
#include "runtime/limits.hpp"

namespace ullage::detail {

void Heap::add_user(PoolId pool, std::shared_ptr<framework::SegmentSource> source) noexcept {
  const Guard guard(lock_);
  PrivatePool& found = private_pools_[pool];
  ++found.users;
  if (!found.source) {
    found.source = std::move(source);
  }
}

void Heap::remove_user(PoolId pool) noexcept {
  const Guard guard(lock_);
  if (const auto found = private_pools_.find(pool); found != private_pools_.end()) {
    found->second.users = std::max(found->second.users - 1, 0);
  }
}

int Heap::count_users(PoolId pool) noexcept {
  const Guard guard(lock_);
  const auto found = private_pools_.find(pool);
  return found != private_pools_.end() ? found->second.users : 0;
}

void Heap::set_option(PoolId pool, framework::PoolOption option, bool value) noexcept {
  const Guard guard(lock_);
  PrivatePool& found = private_pools_[pool];
  switch (option) {
    case framework::PoolOption::lends_on_shortage:
      found.lends_on_shortage = value;
      break;
    case framework::PoolOption::never_splits:
      found.never_splits = value;
      break;
    case framework::PoolOption::may_serve_a_graph:
      found.may_serve_a_graph = value;
      break;
  }
}

std::vector<framework::SavedBlock> Heap::live_blocks_of(PoolId pool) noexcept {
  const Guard guard(lock_);
  std::vector<framework::SavedBlock> blocks;
  live_.for_each([&](const HeldBlock& block) {
    if (block.is_private && owner_of(block.address).first == pool) {
      blocks.push_back({block.address, block.requested, block.stream.handle});
    }
  });
  std::sort(blocks.begin(), blocks.end(),
            [](const auto& left, const auto& right) { return left.address < right.address; });
  return blocks;
}

bool Heap::restore(PoolId pool, const std::vector<framework::SavedBlock>& blocks) noexcept {
  const std::vector<framework::SavedBlock> present = live_blocks_of(pool);
  const auto range_of = [](const framework::SavedBlock& block) {
    return Range::sized(block.address, counted_size(block.requested));
  };
  {
    const Guard guard(lock_);
    for (const framework::SavedBlock& block : blocks) {
      const Segment* segment = private_pools_[pool].segment_at(block.address);
      if (segment == nullptr || range_of(block).end > segment->range.end) {
        return false;
      }
    }
  }
  for (const framework::SavedBlock& block : present) {
    deallocate(to_pointer(block.address));
  }
  if (is_usable()) {
    wait_for_freed_blocks();
  }
  const Guard guard(lock_);
  if (std::any_of(waiting_.begin(), waiting_.end(), [&](const auto& waiting) {
        return private_pools_[pool].segment_at(waiting.first) != nullptr;
      })) {
    return false;
  }
  for (const framework::SavedBlock& block : blocks) {
    private_pools_[pool].place_at(range_of(block));
    admit({.address = block.address,
           .requested = block.requested,
           .stream = {block.stream},
           .is_private = true});
  }
  return true;
}

framework::Sharing Heap::sharing_of(const void* address) noexcept {
  const Guard guard(lock_);
  const HeldBlock& block = *live_.find(address_of(address));
  if (block.is_private && owner_of(block.address).second->segment_at(block.address)->source) {
    return framework::Sharing::as_it_is;
  }
  const bool may_have_graphs = std::any_of(
      private_pools_.begin(), private_pools_.end(),
      [](const auto& entry) { return entry.second.may_serve_a_graph && entry.second.users > 0; });
  return block.was_live_in_a_capture && may_have_graphs ? framework::Sharing::held_by_a_graph
                                                        : framework::Sharing::after_a_move;
}

Heap::Attempt Heap::allocate_replacement(const framework::HeapRequest& request, bool is_last_try) {
  std::unique_lock guard(lock_);
  const HeldBlock old = *live_.find(address_of(request.replaces));
  guard.unlock();
  // Otherwise sending a whole model would leave a second model's worth of idle pages.
  const bool gives_up_pages = is_last_try || is_large_block(request.size);
  Attempt attempt =
      allocate_in_private_pool(request.size, old.stream, framework::kNoPool,
                               gives_up_pages ? Effort::give_up_idle_pages : Effort::none);
  guard.lock();
  if (attempt.address != 0 && old.has_other_streams) {
    other_streams_[attempt.address] = other_streams_.at(old.address);
    live_.find(attempt.address)->has_other_streams = true;
  }
  return attempt;
}

Heap::Attempt Heap::allocate_in_private_pool(Bytes size, Stream stream, PoolId id, Effort effort) {
  Segment segment{.range = {}, .stream = stream, .is_large = is_large_block(size)};
  {
    const Guard guard(lock_);
    if (const Address address = place_in(private_pools_[id], size, stream); address != 0) {
      return {address};
    }
    segment.source = private_pools_[id].source ? private_pools_[id].source : plain_segments_;
  }

  if (effort >= Effort::give_up_idle_pages && !streams_->has_capture()) {
    engine_->trim();
  }
  const Bytes segment_size = PrivatePool::segment_size_for(size);
  if (const Address address = take_segment(*segment.source, segment_size, stream)) {
    segment.range = Range::sized(address, segment_size);
  } else if (effort == Effort::use_the_pool && segment.source == plain_segments_) {
    // The pool may spill, or have idle pages that a capture keeps it from giving up. The segment
    // has no tag, since any later tensor may share it.
    const Result<Block, Refusal> block =
        take_from_pool(segment_size, segment_stream_, {kNoTag, /*may_spill=*/true});
    if (!block) {
      return failure_of(block.error());
    }
    segment.source = nullptr;
    segment.block = *block;
    segment.range = BlockAccess::range(*block);
  } else {
    return {};
  }

  const Guard guard(lock_);
  PrivatePool& pool = private_pools_[id];
  pool.add(segment);
  recount_reserved();
  tell(Change::segment_added, segment, id);
  if (!segment.source) {
    report_if_spilled(segment.block, stream);
  }
  return {place_in(pool, size, stream)};
}

Address Heap::take_segment(framework::SegmentSource& source, Bytes size, Stream stream) {
  const Bytes limit = std::min(limit_.load(), current_limit().load());
  if (engine_->resident() + beside_pool_ + size > limit || !account_.has_room_for(size)) {
    return 0;
  }
  // It is counted first, so that a measure meanwhile does not take it for a library's memory.
  count_segments(size, 0);
  const Address address = address_of(source.take(size, stream.handle));
  if (address == 0) {
    count_segments(0, size);
  }
  return address;
}

void Heap::count_segments(Bytes added, Bytes removed) {
  beside_pool_ += added - removed;
  ++changes_beside_pool_;
  pool_->expect_less_room();
  set_behind(true);
}

Address Heap::borrow(Bytes size, Stream stream) {
  const Guard guard(lock_);
  for (auto& [id, pool] : private_pools_) {
    if (const Address address = pool.lends_on_shortage ? place_in(pool, size, stream) : 0) {
      return address;
    }
  }
  return 0;
}

void Heap::release_private_memory(PoolId only) {
  if (streams_->has_capture()) {
    return;
  }
  std::vector<Segment> released;
  std::vector<std::shared_ptr<framework::SegmentSource>> sources;
  {
    const Guard guard(lock_);
    for (auto entry = private_pools_.begin(); entry != private_pools_.end();) {
      auto& [id, pool] = *entry;
      const bool may_go = pool.users == 0 && (only == framework::kNoPool || only == id);
      for (Segment& segment : may_go ? pool.remove_empty_segments() : std::vector<Segment>()) {
        tell(Change::segment_removed, segment, id);
        released.push_back(std::move(segment));
      }
      // A source may belong to an interpreter, so it must not end under our lock.
      sources.push_back(pool.source);
      entry = may_go && pool.segments().empty() ? private_pools_.erase(entry) : std::next(entry);
    }
  }
  if (released.empty()) {
    return;
  }
  // No event covers a graph's replays, nor a stream that may be gone.
  if (!pool_->wait_for_all_work()) {
    // A peer is being captured, so only this device can be waited for.
    static_cast<void>(streams_->synchronize_unless_capturing());
  }
  for (const Segment& segment : released) {
    if (segment.source) {
      segment.source->give_back(to_pointer(segment.range.begin), segment.range.size());
      count_segments(0, segment.range.size());
    } else {
      engine_->deallocate(segment.block, segment_stream_);
    }
  }
  const Guard guard(lock_);
  recount_reserved();
}

Address Heap::place_in(PrivatePool& pool, Bytes size, Stream stream) {
  const std::optional<Address> address =
      size <= kMaxSize / 2 ? pool.place(size, stream) : std::nullopt;
  if (address) {
    admit({.address = *address, .requested = size, .stream = stream, .is_private = true});
  }
  return address.value_or(0);
}

std::pair<Heap::PoolId, PrivatePool*> Heap::owner_of(Address address) {
  for (auto& [id, pool] : private_pools_) {
    if (pool.segment_at(address) != nullptr) {
      return {id, &pool};
    }
  }
  return {framework::kNoPool, nullptr};
}

}  // namespace ullage::detail
