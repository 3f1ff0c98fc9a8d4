#include "toolkit/tensor/buffer_cache.hpp"

#include <algorithm>
#include <new>

#include <fmt/format.h>

#include "api/handle_access.hpp"

namespace ullage::detail {
namespace {

const DevicePool* identity_of(const Pool& pool) noexcept {
  return &HandleAccess::state(pool);
}

bool is_inherited(const Pool& pool) noexcept {
  return HandleAccess::state(pool).is_inherited();
}

PoolCore& core_of(const Pool& pool) noexcept {
  return HandleAccess::state(pool);
}

/// Whether the host may touch a GPU's block at once, in no stream's order.
bool is_host_visible(const Pool& pool) noexcept {
  return !HandleAccess::state(pool).is_in_device_memory();
}

Status fill_with_zeros(const Pool& pool, const Block& block) {
  Status status = pool.fill(block, std::byte{0});
  return status && is_host_visible(pool) ? pool.device().synchronize() : status;
}

Error cannot_free(ErrorCode code, Address address, std::string_view problem) {
  return {code, fmt::format("cannot free the buffer at {:#x}: {}", address, problem)};
}

}  // namespace

std::shared_ptr<BufferCache> BufferCache::create(Limits limits) {
  auto cache = std::make_shared<BufferCache>(limits);
  register_cache(cache);
  const auto close = [kept = cache](BufferCache* closing) {
    {
      const RecordsLock lock;
      closing->limits_.blocks = 0;
    }
    closing->release(nullptr);
  };
  return {cache.get(), close};
}

Result<TensorBuffer> BufferCache::take(const Pool& pool, BufferRequest request) {
  const Result<Block> block = is_inherited(pool) ? forked_error() : find_block(pool, request);
  if (!block) {
    return block.error();
  }
  const Entry entry{pool, *block};
  if (request.contents == Contents::zeroed) {
    if (const Status status = fill_with_zeros(pool, *block); !status) {
      static_cast<void>(pool.deallocate(*block));
      return status.error();
    }
  }
  const auto release = [cache = shared_from_this(), entry](const Storage& storage) {
    cache->take_back(entry, storage.order_default_stream());
  };
  auto state = std::make_shared<BufferState>(std::move(request.layout),
                                             std::make_shared<Storage>(pool, *block, release),
                                             shared_from_this());

  const RecordsLock lock;
  lent_[{identity_of(pool), BlockAccess::address(*block)}] = state;
  stats_.allocated_bytes += block->size();
  stats_.peak_bytes = std::max(stats_.peak_bytes, stats_.allocated_bytes);
  ++stats_.allocation_count;
  return BufferAccess::handle(std::move(state));
}

Status BufferCache::give_back(const TensorBuffer& buffer) {
  BufferState* state = BufferAccess::state(buffer);
  if (state == nullptr) {
    return {};
  }
  if (state->owner.get() != this) {
    return cannot_free(ErrorCode::foreign_block, buffer.ptr(), "it was not allocated here");
  }
  if (!state->take_storage()) {
    return cannot_free(ErrorCode::invalid_free, buffer.ptr(), "it has already been freed");
  }
  return {};
}

Status BufferCache::give_back(const Pool& pool, Address address) {
  if (address == 0) {
    return {};
  }
  std::shared_ptr<BufferState> state;
  {
    const RecordsLock lock;
    const auto after = lent_.upper_bound({identity_of(pool), address});
    if (after != lent_.begin()) {
      state = std::prev(after)->second.lock();
    }
  }
  if (!state || !BlockAccess::range(state->block).contains(address)) {
    return cannot_free(ErrorCode::foreign_block, address,
                       "it has already been freed, or was not allocated here");
  }
  if (BlockAccess::address(state->block) != address) {
    return cannot_free(ErrorCode::invalid_free, address, "that is inside one, not at its start");
  }
  return give_back(BufferAccess::handle(std::move(state)));
}

void BufferCache::release(const DevicePool* pool) noexcept {
  for (const auto& [key, entry] : take_idle(pool)) {
    free_cached(entry);
  }
}

void BufferCache::clear() noexcept {
  const Idle idle = take_idle(nullptr);
  for (auto each = idle.begin(); each != idle.end(); ++each) {
    free_cached(each->second);
    const auto next = std::next(each);
    if (next == idle.end() || next->second.pool != each->second.pool) {
      each->second.pool.trim();
    }
  }
}

BufferCache::Figures BufferCache::figures() const noexcept {
  const RecordsLock lock;
  return {stats_, {idle_.size(), idle_bytes_, limits_.bytes}};
}

Result<Block> BufferCache::find_block(const Pool& pool, const BufferRequest& request) {
  if (const std::optional<Block> block = reuse(pool, request)) {
    core_of(pool).inspect().end_caching(*block);
    return *block;
  }
  // Otherwise a loop that lends its buffers out would fill the device before any came back.
  std::vector<std::pair<Pool, Fence>> awaited;
  {
    const RecordsLock lock;
    awaited.swap(awaited_);
  }
  for (const auto& [holder, fence] : awaited) {
    static_cast<void>(is_inherited(holder) ? Status() : fence->wait());
  }
  return pool.allocate(request.least, {}, kBufferAlignment);
}

std::optional<Block> BufferCache::reuse(const Pool& pool, const BufferRequest& request) {
  if (ThreadTag::get() != kNoTag) {
    return std::nullopt;
  }
  const RecordsLock lock;
  const auto best = idle_.lower_bound({identity_of(pool), request.least});
  if (best == idle_.end() || best->first > Key{identity_of(pool), request.most}) {
    return std::nullopt;
  }
  const Block block = best->second.block;
  idle_bytes_ -= block.size();
  idle_.erase(best);
  return block;
}

BufferCache::Idle BufferCache::take_idle(const DevicePool* pool) noexcept {
  Idle taken;
  const RecordsLock lock;
  for (auto each = idle_.begin(); each != idle_.end();) {
    const auto current = each++;
    if (pool == nullptr || current->first.first == pool) {
      idle_bytes_ -= current->second.block.size();
      taken.insert(idle_.extract(current));
    }
  }
  return taken;
}

void BufferCache::take_back(const Entry& entry, bool is_ordered) noexcept {
  {
    const RecordsLock lock;
    if (lent_.erase({identity_of(entry.pool), BlockAccess::address(entry.block)}) != 0) {
      stats_.allocated_bytes -= entry.block.size();
      ++stats_.deallocation_count;
    }
  }
  if (is_inherited(entry.pool)) {
    return;
  }
  if (is_ordered && core_of(entry.pool).purpose_of(entry.block) != Purpose{}) {
    // Its next user must not find it paused, or in the slow tier.
    static_cast<void>(entry.pool.deallocate(entry.block));
  } else if (is_ordered) {
    // Noted first, because another thread may take it as soon as it is kept.
    core_of(entry.pool).inspect().begin_caching(entry.block);
    if (!keep(entry)) {
      free_cached(entry);
    }
  } else {
    free_after_the_device(entry);
  }
  if (!limits_.keeps_pages) {
    entry.pool.trim();
  }
}

bool BufferCache::keep(const Entry& entry) noexcept {
  // Only the pool knows when the device has finished with such a block, so reuse is left to it.
  if (is_host_visible(entry.pool)) {
    return false;
  }
  const RecordsLock lock;
  if (!limits_.keeps_pages || idle_.size() >= limits_.blocks ||
      entry.block.size() > limits_.bytes - idle_bytes_) {
    return false;
  }
  try {
    idle_.emplace(Key{identity_of(entry.pool), entry.block.size()}, entry);
  } catch (const std::bad_alloc&) {
    return false;
  }
  idle_bytes_ += entry.block.size();
  return true;
}

void BufferCache::free_after_the_device(const Entry& entry) noexcept {
  try {
    OpenDevice& device = *HandleAccess::state(entry.pool.device()).open().value();
    const Fence fence = device.streams.mark_whole_device();
    static_cast<void>(core_of(entry.pool).work().add_use(entry.block, fence));
    static_cast<void>(entry.pool.deallocate(entry.block));
    const RecordsLock lock;
    awaited_.emplace_back(entry.pool, fence);
  } catch (const std::exception&) {
    // Losing the block is better than handing it out under running work.
  }
}

void BufferCache::free_cached(const Entry& entry) noexcept {
  if (!is_inherited(entry.pool)) {
    static_cast<void>(entry.pool.deallocate(entry.block));
    core_of(entry.pool).inspect().end_caching(entry.block);
  }
}

}  // namespace ullage::detail
