#include "ullage/allocator.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "api/handle_access.hpp"
#include "core/errors.hpp"
#include "process/devices.hpp"
#include "toolkit/tensor/buffer_cache.hpp"

namespace ullage {
namespace {

/// Where a strategy's memory comes from. The host's own is already addressable by both sides.
Result<MemoryKind> kind_for(MemoryStrategy strategy, const detail::DeviceState& device) {
  switch (strategy) {
    case MemoryStrategy::on_demand:
    case MemoryStrategy::pooled:
      return MemoryKind::device;
    case MemoryStrategy::unified:
      return device.is_host() ? MemoryKind::device : MemoryKind::managed;
    case MemoryStrategy::pinned:
      return MemoryKind::pinned;
  }
  return Error(ErrorCode::invalid_argument, "that is no strategy that this libullage knows");
}

Result<GpuMemoryAllocator> create_on(std::string_view title, std::string_view backend, int index) {
  const Result<Device> device = Device::open(fmt::format("{}:{}", backend, index));
  Result<GpuMemoryAllocator> allocator =
      device ? GpuMemoryAllocator::create(*device) : device.error();
  if (!allocator) {
    return detail::with_prefix(fmt::format("cannot allocate on {} device {}", title, index),
                               allocator.error());
  }
  return allocator;
}

}  // namespace

Result<GpuMemoryAllocator> GpuMemoryAllocator::create(Device device, std::uint64_t max_pool_size,
                                                      MemoryStrategy strategy) {
  detail::DeviceState& state = detail::HandleAccess::state(device);
  const Result<MemoryKind> kind = kind_for(strategy, state);
  const Result<std::shared_ptr<detail::DevicePool>> pool =
      kind ? state.shared_pool(*kind) : kind.error();
  if (!pool) {
    return pool.error();
  }
  const detail::BufferCache::Limits limits{.bytes = max_pool_size,
                                           .keeps_pages = strategy != MemoryStrategy::on_demand};
  return GpuMemoryAllocator(detail::HandleAccess::handle(*pool),
                            detail::BufferCache::create(limits));
}

Result<GpuMemoryAllocator> GpuMemoryAllocator::new_cuda(int device_id) {
  return create_on("CUDA", "cuda", device_id);
}

Result<GpuMemoryAllocator> GpuMemoryAllocator::new_metal() {
  return create_on("Metal", "metal", 0);
}

GpuMemoryAllocator::GpuMemoryAllocator(const Pool& pool,
                                       std::shared_ptr<detail::BufferCache> cache) noexcept
    : pool_(pool), cache_(std::move(cache)) {}

std::string GpuMemoryAllocator::device_info() const {
  const std::string& backend = device().info().backend;
  for (const auto& [name, title] :
       {std::pair{"host", "CPU"}, std::pair{"cuda", "CUDA"}, std::pair{"hip", "HIP"},
        std::pair{"metal", "Metal"}, std::pair{"opencl", "OpenCL"}}) {
    if (backend == name) {
      return title;
    }
  }
  return backend;
}

Result<TensorBuffer> GpuMemoryAllocator::allocate(const Shape& shape, DType dtype,
                                                  Contents contents) const {
  Result<detail::Layout> layout = detail::Layout::of(shape, dtype);
  if (!layout) {
    return layout.error();
  }
  const detail::Bytes least = detail::round_up(layout->nbytes, detail::kBufferAlignment);
  const detail::Bytes most = std::max(2 * layout->nbytes, least);
  return cache_->take(pool_, {std::move(*layout), least, most, contents});
}

Status GpuMemoryAllocator::deallocate(const TensorBuffer& buffer) const {
  return cache_->give_back(buffer);
}

Status GpuMemoryAllocator::deallocate(std::uint64_t ptr) const {
  return cache_->give_back(pool_, ptr);
}

Status GpuMemoryAllocator::reserve(std::size_t bytes) const {
  const Result<Block> block = pool_.allocate(bytes);
  return block ? pool_.deallocate(*block) : block.error();
}

void GpuMemoryAllocator::clear_pool() const noexcept {
  cache_->release(nullptr);
  pool_.trim();
}

GpuStats GpuMemoryAllocator::get_gpu_stats() const noexcept {
  return cache_->figures().lent;
}

PoolStats GpuMemoryAllocator::get_pool_stats() const noexcept {
  return cache_->figures().idle;
}

Result<AllocatorMemoryInfo> GpuMemoryAllocator::get_memory_info() const {
  const Result<DeviceMemory> memory = device().memory();
  if (!memory) {
    return memory.error();
  }
  const GpuStats stats = get_gpu_stats();
  return AllocatorMemoryInfo{memory->total_bytes, stats.allocated_bytes, stats.peak_bytes};
}

Result<GpuMemoryAllocator> create_cuda_allocator(int device_id) {
  return GpuMemoryAllocator::new_cuda(device_id);
}

Result<GpuMemoryAllocator> create_metal_allocator() {
  return GpuMemoryAllocator::new_metal();
}

Result<GpuMemoryAllocator> create_gpu_allocator(bool allow_host) {
  // The first list loads no more drivers than it must.
  for (const auto list : {detail::default_gpus, detail::list_devices}) {
    for (detail::DeviceState* state : list()) {
      const Device device = detail::HandleAccess::handle(*state);
      if (device.info().is_cpu) {
        continue;
      }
      if (Result<GpuMemoryAllocator> allocator = GpuMemoryAllocator::create(device)) {
        return allocator;
      }
    }
  }
  if (allow_host) {
    return GpuMemoryAllocator::create(Device::open("host").value());
  }
  return Error(ErrorCode::unavailable, detail::has_gpu_backends() ? "No GPU devices available"
                                                                  : "GPU support not compiled in");
}

MemoryPool::MemoryPool(std::size_t max_poolsize, DType dtype)
    : dtype_(dtype), cache_(detail::BufferCache::create({.blocks = max_poolsize})) {}

Result<TensorBuffer> MemoryPool::get_buffer(Device device, std::int64_t size,
                                            Contents contents) const {
  Result<detail::Layout> layout = detail::Layout::of({size}, dtype_);
  const Result<Pool> pool = layout ? Pool::of_process(device.info().name) : layout.error();
  if (!pool) {
    return pool.error();
  }
  const detail::Bytes nbytes = layout->nbytes;
  return cache_->take(*pool, {std::move(*layout), nbytes, 2 * nbytes, contents});
}

Status MemoryPool::return_buffer(const TensorBuffer& buffer) const {
  return cache_->give_back(buffer);
}

void MemoryPool::clear() const noexcept {
  cache_->clear();
}

std::size_t MemoryPool::poolsize() const noexcept {
  return cache_->figures().idle.cached_blocks;
}

std::uint64_t MemoryPool::total_allocated() const noexcept {
  const detail::BufferCache::Figures figures = cache_->figures();
  const detail::Bytes owned = figures.lent.allocated_bytes + figures.idle.cached_bytes;
  return owned / std::max<std::size_t>(element_size(dtype_), 1);
}

}  // namespace ullage
