#include "ullage/pool.hpp"

#include <utility>

#include "runtime/device_names.hpp"
#include "runtime/device_pool.hpp"
#include "runtime/host_pools.hpp"

namespace ullage {

using detail::Address;
using detail::DevicePool;
using detail::FreeOutcome;

Result<Pool> Pool::create(const PoolOptions& options) {
  Result<std::shared_ptr<DevicePool>> pool = DevicePool::create(options);
  if (!pool) {
    return pool.error();
  }
  return Pool(std::move(*pool));
}

Result<Pool> Pool::of_process(std::string_view device) {
  if (const Status status = detail::check_device(device); !status) {
    return status.error();
  }
  Result<std::shared_ptr<DevicePool>> pool = detail::HostPools::instance().shared_pool();
  if (!pool) {
    return pool.error();
  }
  return Pool(std::move(*pool));
}

Pool::Pool(std::shared_ptr<DevicePool> pool) noexcept : pool_(std::move(pool)) {}

Result<Block> Pool::allocate(std::size_t bytes, Stream stream, std::size_t alignment) const {
  const detail::Request request{bytes, alignment};
  if (detail::is_valid(request)) [[likely]] {
    const Block block = pool_->engine().allocate_quickly(request, stream);
    if (block.size() != 0) [[likely]] {
      return block;
    }
  }
  return pool_->allocate(request, stream);
}

Status Pool::deallocate(const Block& block, Stream stream) const noexcept {
  const Address address = detail::BlockAccess::address(block);
  if (address == 0) {
    return {};
  }
  const FreeOutcome outcome = pool_->engine().deallocate(block, stream);
  if (outcome != FreeOutcome::freed) [[unlikely]] {
    return pool_->bad_free(outcome, address);
  }
  return {};
}

Status Pool::deallocate(void* address, Stream stream) const noexcept {
  if (address == nullptr) {
    return {};
  }
  const FreeOutcome outcome = pool_->engine().deallocate(detail::to_address(address), stream);
  if (outcome != FreeOutcome::freed) [[unlikely]] {
    return pool_->bad_free(outcome, detail::to_address(address));
  }
  return {};
}

std::uint64_t Pool::trim() const noexcept {
  return pool_->engine().trim();
}

Statistics Pool::statistics() const noexcept {
  return pool_->engine().statistics();
}

Status Pool::check_invariants() const {
  return pool_->engine().check_invariants();
}

}  // namespace ullage
