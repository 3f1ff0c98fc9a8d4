// The stream-ordered allocator. Its pool keeps nothing, so what it reserves is what is in use.

#include <cstdint>
#include <map>
#include <mutex>

#include "doubles/cudart/runtime.hpp"

namespace ullage::testing::runtime_model {
namespace {

struct PoolBlock {
  cudaMemPool_t pool;
  std::uint64_t size;
};

constinit std::mutex pool_blocks_mutex;
auto& pool_blocks = *new std::map<void*, PoolBlock>;

cudaMemPool_t pool_of(int device) {
  return std::bit_cast<cudaMemPool_t>(static_cast<std::uintptr_t>(device) + 1);
}

}  // namespace

extern "C" {

cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t* pool, int device) {
  *pool = pool_of(device);
  return cudaSuccess;
}

cudaError_t cudaMallocAsync(void** pointer, std::size_t size, cudaStream_t stream) {
  return in_context([&] {
    CUdeviceptr address = 0;
    const CUresult result = cuMemAllocAsync(&address, size, stream);
    *pointer = std::bit_cast<void*>(address);
    if (result == CUDA_SUCCESS) {
      const std::lock_guard lock(pool_blocks_mutex);
      pool_blocks[*pointer] = {pool_of(this_thread.device), size};
    }
    return result;
  });
}

cudaError_t cudaFreeAsync(void* pointer, cudaStream_t stream) {
  return in_context([&] {
    const std::lock_guard lock(pool_blocks_mutex);
    pool_blocks.erase(pointer);
    return cuMemFreeAsync(address_of(pointer), stream);
  });
}

cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t pool, cudaMemPoolAttr attribute, void* value) {
  if (attribute != cudaMemPoolAttrReservedMemCurrent &&
      attribute != cudaMemPoolAttrUsedMemCurrent) {
    return report(CUDA_ERROR_NOT_SUPPORTED);
  }
  const std::lock_guard lock(pool_blocks_mutex);
  std::uint64_t total = 0;
  for (const auto& [address, block] : pool_blocks) {
    total += block.pool == pool ? block.size : 0;
  }
  *static_cast<std::uint64_t*>(value) = total;
  return cudaSuccess;
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t /*pool*/, cudaMemPoolAttr /*attribute*/,
                                    void* /*value*/) {
  return cudaSuccess;
}

cudaError_t cudaMemPoolTrimTo(cudaMemPool_t /*pool*/, std::size_t /*kept*/) {
  return cudaSuccess;
}

}  // extern "C"

}  // namespace ullage::testing::runtime_model
