#include <cstdio>
#include <optional>
#include <utility>

#include "doubles/cuda/machine.hpp"
#include "doubles/cudart/runtime.hpp"

namespace ullage::testing::runtime_model {
namespace {

/// Runs the body if the device exists. Naming one that does not is an error, and no violation.
template <typename Body>
cudaError_t about_device(int ordinal, Body body) {
  return without_context([&] {
    CUdevice device = 0;
    const CUresult found = cuDeviceGet(&device, ordinal);
    return found == CUDA_SUCCESS ? body() : found;
  });
}

int attribute(CUdevice_attribute which, int device) {
  int value = 0;
  cuDeviceGetAttribute(&value, which, device);
  return value;
}

/// PyTorch sizes its launches by these, and divides by some.
void describe_processors(cudaDeviceProp& properties) {
  properties.multiProcessorCount = 132;
  properties.warpSize = 32;
  properties.maxThreadsPerBlock = 1024;
  properties.maxThreadsPerMultiProcessor = 2048;
  properties.maxBlocksPerMultiProcessor = 32;
  properties.regsPerBlock = 65536;
  properties.regsPerMultiprocessor = 65536;
  properties.sharedMemPerBlock = 48 << 10;
  properties.sharedMemPerBlockOptin = 227 << 10;
  properties.sharedMemPerMultiprocessor = 228 << 10;
  properties.l2CacheSize = 50 << 20;
  for (int axis = 0; axis < 3; ++axis) {
    properties.maxThreadsDim[axis] = axis < 2 ? 1024 : 64;
    properties.maxGridSize[axis] = axis == 0 ? 0x7FFFFFFF : 0xFFFF;
  }
}

/// The attributes that repeat what `describe_processors` says.
std::optional<std::size_t> processor_attribute(cudaDeviceAttr which) {
  cudaDeviceProp properties{};
  describe_processors(properties);
  switch (which) {
    case cudaDevAttrMultiProcessorCount:
      return properties.multiProcessorCount;
    case cudaDevAttrWarpSize:
      return properties.warpSize;
    case cudaDevAttrMaxThreadsPerBlock:
      return properties.maxThreadsPerBlock;
    case cudaDevAttrMaxThreadsPerMultiProcessor:
      return properties.maxThreadsPerMultiProcessor;
    case cudaDevAttrMaxBlocksPerMultiprocessor:
      return properties.maxBlocksPerMultiProcessor;
    case cudaDevAttrMaxRegistersPerMultiprocessor:
      return properties.regsPerMultiprocessor;
    case cudaDevAttrMaxSharedMemoryPerBlock:
      return properties.sharedMemPerBlock;
    case cudaDevAttrMaxSharedMemoryPerBlockOptin:
      return properties.sharedMemPerBlockOptin;
    case cudaDevAttrMaxSharedMemoryPerMultiprocessor:
      return properties.sharedMemPerMultiprocessor;
    case cudaDevAttrMaxGridDimX:
      return properties.maxGridSize[0];
    case cudaDevAttrMaxGridDimY:
      return properties.maxGridSize[1];
    default:
      return std::nullopt;
  }
}

}  // namespace

extern "C" {

cudaError_t cudaDriverGetVersion(int* version) {
  return report(cuDriverGetVersion(version));
}

cudaError_t cudaRuntimeGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  return without_context([&] { return cuDeviceGetCount(count); });
}

cudaError_t cudaGetDevice(int* device) {
  *device = this_thread.device;
  return this_thread.has_started ? cudaSuccess : report(start());
}

cudaError_t cudaSetDevice(int device) {
  const int previous = std::exchange(this_thread.device, device);
  const CUresult result = bind_context();
  if (result != CUDA_SUCCESS) {
    this_thread.device = previous;
  }
  return report(result);
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return about_device(device, [&] {
    *properties = {};
    describe_processors(*properties);
    properties->major = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
    properties->integrated = attribute(CU_DEVICE_ATTRIBUTE_INTEGRATED, device);
    properties->managedMemory = attribute(CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY, device);
    properties->unifiedAddressing = attribute(CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING, device);
    properties->canMapHostMemory = attribute(CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY, device);
    properties->pciBusID = static_cast<int>(cuda_double::pci_bus(static_cast<std::size_t>(device)));
    cuDeviceGetName(properties->name, sizeof properties->name, device);
    cuDeviceGetUuid(&properties->uuid, device);
    return cuDeviceTotalMem(&properties->totalGlobalMem, device);
  });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr which, int device) {
  return about_device(device, [&] {
    if (const auto known = processor_attribute(which)) {
      *value = static_cast<int>(*known);
      return CUDA_SUCCESS;
    }
    return cuDeviceGetAttribute(value, static_cast<CUdevice_attribute>(which), device);
  });
}

cudaError_t cudaDeviceGetPCIBusId(char* text, int size, int device) {
  return about_device(device, [&] {
    static_cast<void>(std::snprintf(text, static_cast<std::size_t>(size), "0000:%02X:00.0",
                                    cuda_double::pci_bus(static_cast<std::size_t>(device))));
    return CUDA_SUCCESS;
  });
}

cudaError_t cudaDeviceSynchronize() {
  return in_context([] { return cuCtxSynchronize(); });
}

cudaError_t cudaDeviceCanAccessPeer(int* can_access, int device, int peer) {
  return without_context([&] { return cuDeviceCanAccessPeer(can_access, device, peer); });
}

cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned flags) {
  return in_context([&] {
    CUcontext context = nullptr;
    const CUresult result = primary_context(peer, context);
    return result == CUDA_SUCCESS ? cuCtxEnablePeerAccess(context, flags) : result;
  });
}

}  // extern "C"

}  // namespace ullage::testing::runtime_model
