#pragma once

#include <memory>

#include "backend/cuda_like/api.hpp"

// What we use of cuda.h beyond what HIP shares. A test checks every line against NVIDIA's own.

namespace ullage::detail::cuda {

using cuda_like::Code;
using cuda_like::Function;
using cuda_like::kSuccess;
using cuda_like::Ordinal;
using cuda_like::Pointer;
using cuda_like::StreamHandle;

using Context = void*;
using Uuid = std::array<unsigned char, 16>;

/// The first driver with `cuStreamGetId`, without which a recycled stream handle goes unnoticed.
inline constexpr int kLeastDriverVersion = 12000;

inline constexpr Code kStubLibrary = 34;
inline constexpr Code kDriverMismatch = 803;
inline constexpr Code kCompatibilityNotSupported = 804;

/// The errors after which every call in the context fails.
inline constexpr std::array kStickyCodes = {226, 700, 702, 710, 714, 715, 716,
                                            717, 718, 719, 721, 810, 911};

inline constexpr int kAttributeIntegrated = 18;
inline constexpr int kAttributeManagedMemory = 83;
inline constexpr int kAttributePageableAccess = 88;
inline constexpr int kAttributeVirtualMemory = 102;
inline constexpr int kAttributeDescriptorHandles = 103;
inline constexpr int kAttributeRdma = 110;
inline constexpr int kAttributeFabricHandles = 128;
inline constexpr int kAttributeHostNode = 134;
inline constexpr int kAttributeHostPages = 141;

inline constexpr int kHandleTypeDescriptor = 1;
inline constexpr int kHandleTypeFabric = 8;
inline constexpr int kPointerMemoryType = 2;
inline constexpr std::uint64_t kLegacyStreamEntryPoints = 1;

/// Each member of `Api`, its base name in CUDA, and the version that introduced its signature.
#define ULLAGE_CUDA_FUNCTIONS(X)                                     \
  X(count_devices, cuDeviceGetCount, 2000)                           \
  X(get_device, cuDeviceGet, 2000)                                   \
  X(get_name, cuDeviceGetName, 2000)                                 \
  X(get_uuid, cuDeviceGetUuid, 11040)                                \
  X(get_total, cuDeviceTotalMem, 3020)                               \
  X(get_attribute, cuDeviceGetAttribute, 2000)                       \
  X(can_access_peer, cuDeviceCanAccessPeer, 4000)                    \
  X(retain_primary_context, cuDevicePrimaryCtxRetain, 7000)          \
  X(release_primary_context, cuDevicePrimaryCtxRelease, 11000)       \
  X(get_primary_context_state, cuDevicePrimaryCtxGetState, 7000)     \
  X(get_current_context, cuCtxGetCurrent, 4000)                      \
  X(get_current_device, cuCtxGetDevice, 2000)                        \
  X(push_context, cuCtxPushCurrent, 4000)                            \
  X(pop_context, cuCtxPopCurrent, 4000)                              \
  X(synchronize_device, cuCtxSynchronize, 2000)                      \
  X(enable_peer_access, cuCtxEnablePeerAccess, 4000)                 \
  X(get_memory_info, cuMemGetInfo, 3020)                             \
  X(allocate, cuMemAlloc, 3020)                                      \
  X(allocate_managed, cuMemAllocManaged, 6000)                       \
  X(free, cuMemFree, 3020)                                           \
  X(allocate_pinned, cuMemHostAlloc, 2020)                           \
  X(free_pinned, cuMemFreeHost, 2000)                                \
  X(get_granularity, cuMemGetAllocationGranularity, 10020)           \
  X(reserve_addresses, cuMemAddressReserve, 10020)                   \
  X(free_addresses, cuMemAddressFree, 10020)                         \
  X(create_handle, cuMemCreate, 10020)                               \
  X(release_handle, cuMemRelease, 10020)                             \
  X(map, cuMemMap, 10020)                                            \
  X(unmap, cuMemUnmap, 10020)                                        \
  X(set_access, cuMemSetAccess, 10020)                               \
  X(export_handle, cuMemExportToShareableHandle, 10020)              \
  X(get_pointer_attributes, cuPointerGetAttributes, 7000)            \
  X(upload, cuMemcpyHtoDAsync, 3020)                                 \
  X(download, cuMemcpyDtoHAsync, 3020)                               \
  X(copy, cuMemcpyDtoDAsync, 3020)                                   \
  X(copy_between_peers, cuMemcpyPeerAsync, 4000)                     \
  X(fill, cuMemsetD8Async, 3020)                                     \
  X(create_stream, cuStreamCreate, 2000)                             \
  X(destroy_stream, cuStreamDestroy, 4000)                           \
  X(synchronize_stream, cuStreamSynchronize, 2000)                   \
  X(queue_wait, cuStreamWaitEvent, 3020)                             \
  X(get_stream_id, cuStreamGetId, 12000)                             \
  X(get_stream_context, cuStreamGetCtx, 9020)                        \
  X(is_capturing, cuStreamIsCapturing, 10000)                        \
  X(exchange_capture_mode, cuThreadExchangeStreamCaptureMode, 10010) \
  X(create_event, cuEventCreate, 2000)                               \
  X(destroy_event, cuEventDestroy, 4000)                             \
  X(record_event, cuEventRecord, 2000)                               \
  X(query_event, cuEventQuery, 2000)                                 \
  X(get_elapsed_time, cuEventElapsedTime, 2000)                      \
  X(synchronize_event, cuEventSynchronize, 2000)

class Api final : public cuda_like::Api {
 public:
  Api() noexcept : cuda_like::Api("CUDA", kStickyCodes) {}

  /// Loads and initialises the driver, or says why it cannot be used.
  static Result<std::shared_ptr<const Api>> load();

  int driver_version = 0;

  // Bound by name: each has one version, and is needed before `cuGetProcAddress` can be trusted.
  Code (*cuInit)(unsigned) = nullptr;
  Code (*cuDriverGetVersion)(int*) = nullptr;
  Code (*cuGetErrorString)(Code, const char**) = nullptr;
  Code (*cuGetProcAddress_v2)(const char*, void**, int, std::uint64_t, int*) = nullptr;

  Function<Ordinal*, int> get_device{};
  Function<Uuid*, Ordinal> get_uuid{};
  Function<Context*, Ordinal> retain_primary_context{};
  Function<Ordinal> release_primary_context{};
  Function<Ordinal, unsigned*, int*> get_primary_context_state{};
  Function<Context*> get_current_context{};
  Function<Ordinal*> get_current_device{};
  Function<Context> push_context{};
  Function<Context*> pop_context{};
  Function<Context, unsigned> enable_peer_access{};
  Function<void*, cuda_like::Handle, int, cuda_like::Flags> export_handle{};
  Function<unsigned, int*, void**, Pointer> get_pointer_attributes{};
  Function<Pointer, Context, Pointer, Context, std::size_t, StreamHandle> copy_between_peers{};
  Function<StreamHandle, unsigned long long*> get_stream_id{};
  Function<StreamHandle, Context*> get_stream_context{};

 private:
  [[nodiscard]] const char* words_for(Code code) const noexcept override;
};

/// `13.0` for 13000.
std::string format_version(int version);

}  // namespace ullage::detail::cuda
