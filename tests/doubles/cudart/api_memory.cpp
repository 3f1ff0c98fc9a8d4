#include <array>
#include <cstring>

#include "doubles/cuda/machine.hpp"
#include "doubles/cuda/sharing.hpp"
#include "doubles/cudart/runtime.hpp"

namespace ullage::testing::runtime_model {
namespace {

/// What the driver knows of an address.
struct Place {
  unsigned type = 0;  ///< Zero for pageable memory.
  unsigned device = 0;
  unsigned is_managed = 0;
  unsigned is_allocation = 0;  ///< From cudaMalloc, rather than mapped.

  [[nodiscard]] bool is_on_device() const { return type == CU_MEMORYTYPE_DEVICE; }
};

Place place_of(const void* pointer) {
  Place place;
  std::array attributes{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                        CU_POINTER_ATTRIBUTE_IS_MANAGED,
                        CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE};
  std::array<void*, 4> values{&place.type, &place.device, &place.is_managed, &place.is_allocation};
  cuPointerGetAttributes(attributes.size(), attributes.data(), values.data(), address_of(pointer));
  return place;
}

CUresult copy_to_peer(void* target, int target_device, const void* source, int source_device,
                      std::size_t size, CUstream stream) {
  CUcontext to = nullptr;
  CUcontext from = nullptr;
  CUresult result = primary_context(target_device, to);
  if (result == CUDA_SUCCESS) {
    result = primary_context(source_device, from);
  }
  if (result != CUDA_SUCCESS) {
    return result;
  }
  return cuMemcpyPeerAsync(address_of(target), to, address_of(source), from, size, stream);
}

CUresult copy_on_devices(void* target, const void* source, std::size_t size, CUstream stream) {
  const Place to = place_of(target);
  const Place from = place_of(source);
  // Without peer access, the runtime finds a way for cudaMalloc's memory, but not for mappings.
  if (to.is_allocation != 0 && from.is_allocation != 0) {
    return copy_to_peer(target, static_cast<int>(to.device), source, static_cast<int>(from.device),
                        size, stream);
  }
  return cuMemcpyDtoDAsync(address_of(target), address_of(source), size, stream);
}

CUresult copy(void* target, const void* source, std::size_t size, cudaMemcpyKind kind,
              CUstream stream) {
  const auto is_on_device = [&](const void* pointer, cudaMemcpyKind one_way) {
    return kind == cudaMemcpyDefault ? place_of(pointer).is_on_device()
                                     : kind == one_way || kind == cudaMemcpyDeviceToDevice;
  };
  const bool is_to_device = is_on_device(target, cudaMemcpyHostToDevice);
  const bool is_from_device = is_on_device(source, cudaMemcpyDeviceToHost);
  if (is_to_device && is_from_device) {
    return copy_on_devices(target, source, size, stream);
  }
  if (is_to_device) {
    return cuMemcpyHtoDAsync(address_of(target), source, size, stream);
  }
  if (is_from_device) {
    return cuMemcpyDtoHAsync(target, address_of(source), size, stream);
  }
  const CUresult result = cuStreamSynchronize(stream);
  if (result == CUDA_SUCCESS) {
    std::memcpy(target, source, size);
  }
  return result;
}

}  // namespace

extern "C" {

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  return in_context([&] { return cuMemGetInfo(free, total); });
}

cudaError_t cudaMalloc(void** pointer, std::size_t size) {
  return in_context([&] {
    CUdeviceptr address = 0;
    const CUresult result = size > 0 ? cuMemAlloc(&address, size) : CUDA_SUCCESS;
    *pointer = std::bit_cast<void*>(address);
    return result;
  });
}

// The runtime's frees wait for the device, so that memory may be busy when they are called.
cudaError_t cudaFree(void* pointer) {
  return in_context([&] {
    if (const Place place = place_of(pointer); place.is_on_device()) {
      cuda_double::finish_work(place.device);
    }
    return cuMemFree(address_of(pointer));
  });
}

cudaError_t cudaHostAlloc(void** pointer, std::size_t size, unsigned flags) {
  *pointer = nullptr;
  return in_context([&] { return size > 0 ? cuMemHostAlloc(pointer, size, flags) : CUDA_SUCCESS; });
}

cudaError_t cudaMallocHost(void** pointer, std::size_t size) {
  return cudaHostAlloc(pointer, size, cudaHostAllocDefault);
}

cudaError_t cudaFreeHost(void* pointer) {
  return in_context([&] {
    for (std::size_t device = 0; device < cuda_double::current_settings().devices; ++device) {
      cuda_double::finish_work(device);
    }
    return cuMemFreeHost(pointer);
  });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  return without_context([&] {
    const Place place = place_of(pointer);
    *attributes = {};
    attributes->type =
        place.is_managed != 0 ? cudaMemoryTypeManaged : static_cast<cudaMemoryType>(place.type);
    attributes->device = static_cast<int>(place.device);
    if (place.type != 0) {
      attributes->devicePointer = const_cast<void*>(pointer);
    }
    if (attributes->type != cudaMemoryTypeDevice) {
      attributes->hostPointer = const_cast<void*>(pointer);
    }
    return CUDA_SUCCESS;
  });
}

cudaError_t cudaMemcpyAsync(void* target, const void* source, std::size_t size, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return in_context([&] { return copy(target, source, size, kind, stream); });
}

cudaError_t cudaMemcpy(void* target, const void* source, std::size_t size, cudaMemcpyKind kind) {
  const cudaError_t error = cudaMemcpyAsync(target, source, size, kind, nullptr);
  return error == cudaSuccess ? cudaStreamSynchronize(nullptr) : error;
}

cudaError_t cudaMemcpyPeerAsync(void* target, int target_device, const void* source,
                                int source_device, std::size_t size, cudaStream_t stream) {
  return in_context(
      [&] { return copy_to_peer(target, target_device, source, source_device, size, stream); });
}

cudaError_t cudaMemsetAsync(void* target, int value, std::size_t size, cudaStream_t stream) {
  return in_context([&] {
    return cuMemsetD8Async(address_of(target), static_cast<unsigned char>(value), size, stream);
  });
}

cudaError_t cudaMemset(void* target, int value, std::size_t size) {
  return cudaMemsetAsync(target, value, size, nullptr);
}

cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t* handle, void* pointer) {
  return in_context([&] {
    cuda_double::SharedAllocation shared;
    const CUresult result = cuda_double::export_allocation(address_of(pointer), shared);
    *handle = {};
    std::memcpy(handle->reserved, &shared, sizeof shared);
    return result;
  });
}

cudaError_t cudaIpcOpenMemHandle(void** pointer, cudaIpcMemHandle_t handle, unsigned /*flags*/) {
  return in_context([&] {
    cuda_double::SharedAllocation shared;
    std::memcpy(static_cast<void*>(&shared), handle.reserved, sizeof shared);
    CUdeviceptr address = 0;
    const CUresult result = cuda_double::import_allocation(shared, address);
    *pointer = std::bit_cast<void*>(address);
    return result;
  });
}

cudaError_t cudaIpcCloseMemHandle(void* pointer) {
  return cudaFree(pointer);
}

}  // extern "C"

}  // namespace ullage::testing::runtime_model
