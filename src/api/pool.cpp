#include "ullage/pool.hpp"

#include <utility>

#include <fmt/format.h>

#include "advise/pool_errors.hpp"
#include "process/device_pool.hpp"
#include "process/devices.hpp"

namespace ullage {

using detail::Address;
using detail::DevicePool;
using detail::forked_error;
using detail::FreeOutcome;

namespace {

// Made in advance, and never destroyed, for when the heap cannot hold a fuller message.
const Error& terse_bad_free = *new Error(ErrorCode::invalid_free, "cannot free that address");

Error not_live() {
  return {ErrorCode::invalid_argument, "the block has been freed, or is another pool's"};
}

[[gnu::noinline]] Result<Block> allocate_off_hot_path(DevicePool& pool, detail::Request request,
                                                      Stream stream) {
  if (request.size > detail::kMaxSize) {
    return detail::describe_overflow("a size", request.size);
  }
  if (!detail::is_valid_alignment(request.alignment)) {
    return Error(
        ErrorCode::invalid_argument,
        fmt::format("an alignment of {} is not a power of two up to 1 GiB", request.alignment));
  }
  if (request.size == 0) {
    return Block();
  }
  const detail::Tag tag = pool.is_in_device_memory() ? detail::ThreadTag::get() : detail::kNoTag;
  const Result<Block, detail::Refusal> block =
      pool.allocate_off_hot_path(request, stream, {.tag = tag});
  return block ? Result<Block>(*block) : pool.describe(block.error());
}

[[gnu::noinline]] Error bad_free(const DevicePool& pool, FreeOutcome outcome, Address address,
                                 Stream stream) noexcept {
  try {
    if (outcome != FreeOutcome::bad_stream) {
      return detail::describe_bad_free(outcome, address, pool.display_name());
    }
    const Result<detail::StreamView> view = pool.streams()->find(stream);
    return {ErrorCode::invalid_argument,
            fmt::format("cannot free {:#x} on {}: {}", address, pool.display_name(),
                        view ? "the stream was being captured" : view.error().what())};
  } catch (const std::bad_alloc&) {
    return terse_bad_free;
  }
}

Result<detail::NativeBlock> native_block(DevicePool& pool, const Block& block) {
  const Result<detail::OpenDevice*> open = pool.device().open();
  if (!open) {
    return open.error();
  }
  if (block.size() == 0) {
    return detail::NativeBlock{};
  }
  return pool.is_live(block) ? (*open)->context->native_block(detail::BlockAccess::range(block))
                             : not_live();
}

}  // namespace

Result<Pool> Pool::create(const PoolOptions& options) {
  Result<std::shared_ptr<DevicePool>> pool = DevicePool::create(options);
  if (!pool) {
    return pool.error();
  }
  return Pool(std::move(*pool));
}

Result<Pool> Pool::of_process(std::string_view device) {
  const Result<detail::DeviceState*> state = detail::find_device(device);
  Result<std::shared_ptr<DevicePool>> pool = state ? (*state)->shared_pool() : state.error();
  if (!pool) {
    return pool.error();
  }
  return Pool(std::move(*pool));
}

Pool::Pool(std::shared_ptr<DevicePool> pool) noexcept : pool_(std::move(pool)) {}

Result<Block> Pool::allocate(std::size_t bytes, Stream stream, std::size_t alignment) const {
  if (pool_->is_inherited()) [[unlikely]] {
    return forked_error();
  }
  const detail::Request request{bytes, alignment};
  if (detail::is_valid(request) && detail::ThreadTag::get() == detail::kNoTag) [[likely]] {
    const Block block = pool_->try_allocate(request, stream);
    if (block.size() != 0) [[likely]] {
      return block;
    }
  }
  return allocate_off_hot_path(*pool_, request, stream);
}

Status Pool::deallocate(const Block& block, Stream stream) const noexcept {
  const Address address = detail::BlockAccess::address(block);
  if (address == 0 || pool_->is_inherited()) [[unlikely]] {
    return {};
  }
  const FreeOutcome outcome = pool_->deallocate(block, stream);
  if (outcome != FreeOutcome::freed) [[unlikely]] {
    return bad_free(*pool_, outcome, address, stream);
  }
  return {};
}

Status Pool::deallocate(void* address, Stream stream) const noexcept {
  if (address == nullptr || pool_->is_inherited()) [[unlikely]] {
    return {};
  }
  const FreeOutcome outcome = pool_->deallocate(detail::address_of(address), stream);
  if (outcome != FreeOutcome::freed) [[unlikely]] {
    return bad_free(*pool_, outcome, detail::address_of(address), stream);
  }
  return {};
}

Status Pool::record_stream(const Block& block, Stream stream) const {
  const Result<detail::StreamView> view =
      pool_->is_inherited() ? forked_error() : detail::find_stream(pool_->streams(), stream);
  if (!view) {
    return view.error();
  }
  return block.size() == 0 || pool_->work().add_use(block, *view) ? Status() : not_live();
}

Status Pool::upload(std::span<const std::byte> from, const Region& to, Stream stream) const {
  return pool_->is_inherited() ? forked_error() : pool_->transfers().upload(from, to, stream);
}

Status Pool::download(const Region& from, std::span<std::byte> to, Stream stream) const {
  return pool_->is_inherited() ? forked_error() : pool_->transfers().download(from, to, stream);
}

Status Pool::copy(const Region& from, const Region& to, Stream stream) const {
  return copy_from(*this, from, to, stream);
}

Status Pool::fill(const Region& region, std::byte value, Stream stream) const {
  return pool_->is_inherited() ? forked_error() : pool_->transfers().fill(region, value, stream);
}

Status Pool::copy_from(const Pool& source, const Region& from, const Region& to,
                       Stream stream) const {
  if (pool_->is_inherited() || source.pool_->is_inherited()) {
    return forked_error();
  }
  return pool_->transfers().copy(source.pool_->transfers(), from, to, stream);
}

Result<void*> Pool::native_handle(const Block& block) const {
  const auto native = native_block(*pool_, block);
  return native ? Result<void*>(native->handle) : native.error();
}

Result<std::uint64_t> Pool::native_offset(const Block& block) const {
  const auto native = native_block(*pool_, block);
  return native ? Result<std::uint64_t>(native->offset) : native.error();
}

Status Pool::allow_access_from(Device peer) const {
  return pool_->is_inherited() ? forked_error() : pool_->allow_access_from(*peer.state_);
}

Result<SharedMemory> Pool::share(const Block& block) const {
  if (pool_->is_inherited() || !pool_->is_live(block)) {
    return pool_->is_inherited() ? forked_error() : not_live();
  }
  const DevicePool::BackendLock backend = pool_->lock_backend();
  return pool_->source().share(detail::BlockAccess::range(block));
}

std::uint64_t Pool::trim() const noexcept {
  return pool_->is_inherited() ? 0 : pool_->idle().trim();
}

Statistics Pool::statistics() const noexcept {
  return pool_->is_inherited() ? Statistics{} : pool_->statistics();
}

Device Pool::device() const noexcept {
  return Device(pool_->device());
}

bool Pool::has_virtual_memory() const noexcept {
  return pool_->has_virtual_memory();
}

Status Pool::check_invariants() const {
  return pool_->is_inherited() ? forked_error() : pool_->inspect().check_invariants();
}

}  // namespace ullage
