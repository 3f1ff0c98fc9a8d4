#pragma once

#include <memory>

#include "backend/cuda_like/api.hpp"

// What we use of hip_runtime_api.h beyond what CUDA shares. A test checks every line against AMD's
// own, for ROCm 5 and ROCm 7.

namespace ullage::detail::hip {

using cuda_like::Code;
using cuda_like::Function;
using cuda_like::kSuccess;
using cuda_like::Ordinal;
using cuda_like::Pointer;
using cuda_like::StreamHandle;

struct Version {
  int release = 0;
  int update = 0;

  [[nodiscard]] constexpr bool is_before(Version other) const noexcept {
    return release != other.release ? release < other.release : update < other.update;
  }
};

/// The first release that can relax a thread's capture mode.
inline constexpr Version kLeastVersion{5, 2};

inline constexpr Code kInsufficientDriver = 35;
inline constexpr Code kInvalidDevice = 101;

/// The errors after which the device's memory cannot be trusted. Unlike in CUDA, 911 is not one.
inline constexpr std::array kStickyCodes = {214, 700, 702, 710, 719};

inline constexpr int kAttributeIntegrated = 16;
inline constexpr int kAttributeManagedMemory = 24;
inline constexpr int kAttributeVirtualMemory = 89;

/// Without this flag, the host may not see the device's writes even after an event.
inline constexpr unsigned kHostAllocCoherent = 0x40000000;

/// Pageable memory, from ROCm 6. Before that, 0 meant pinned, and asking about pageable failed.
inline constexpr int kMemoryTypeUnregistered = 0;

struct PointerAttributes {
  int type = 0;
  int device = 0;
  void* device_pointer = nullptr;
  void* host_pointer = nullptr;
  int is_managed = 0;
  unsigned flags = 0;
};

/// `hipDeviceProp_t`, of which we need one field that is no attribute.
template <std::size_t kSize, std::size_t kNameOffset>
struct alignas(8) Properties {
  std::array<char, kNameOffset> before{};
  std::array<char, 256> architecture{};
  std::array<char, kSize - kNameOffset - 256> after{};
};

using Rocm5Properties = Properties<792, 396>;
using Rocm6Properties = Properties<1472, 1160>;

/// Each member of `Api` and its name in HIP.
#define ULLAGE_HIP_FUNCTIONS(X)                                \
  X(initialise, hipInit)                                       \
  X(get_last_error, hipGetLastError)                           \
  X(count_devices, hipGetDeviceCount)                          \
  X(get_current_device, hipGetDevice)                          \
  X(set_current_device, hipSetDevice)                          \
  X(get_name, hipDeviceGetName)                                \
  X(get_bus_id, hipDeviceGetPCIBusId)                          \
  X(get_total, hipDeviceTotalMem)                              \
  X(get_attribute, hipDeviceGetAttribute)                      \
  X(can_access_peer, hipDeviceCanAccessPeer)                   \
  X(enable_peer_access, hipDeviceEnablePeerAccess)             \
  X(synchronize_device, hipDeviceSynchronize)                  \
  X(get_memory_info, hipMemGetInfo)                            \
  X(allocate, hipMalloc)                                       \
  X(allocate_managed, hipMallocManaged)                        \
  X(free, hipFree)                                             \
  X(allocate_pinned, hipHostMalloc)                            \
  X(free_pinned, hipHostFree)                                  \
  X(get_pointer_attributes, hipPointerGetAttributes)           \
  X(upload, hipMemcpyHtoDAsync)                                \
  X(download, hipMemcpyDtoHAsync)                              \
  X(copy, hipMemcpyDtoDAsync)                                  \
  X(copy_between_peers, hipMemcpyPeerAsync)                    \
  X(fill, hipMemsetD8Async)                                    \
  X(create_stream, hipStreamCreateWithFlags)                   \
  X(destroy_stream, hipStreamDestroy)                          \
  X(synchronize_stream, hipStreamSynchronize)                  \
  X(queue_wait, hipStreamWaitEvent)                            \
  X(get_stream_device, hipGetStreamDeviceId)                   \
  X(is_capturing, hipStreamIsCapturing)                        \
  X(exchange_capture_mode, hipThreadExchangeStreamCaptureMode) \
  X(create_event, hipEventCreateWithFlags)                     \
  X(destroy_event, hipEventDestroy)                            \
  X(record_event, hipEventRecord)                              \
  X(query_event, hipEventQuery)                                \
  X(get_elapsed_time, hipEventElapsedTime)                     \
  X(synchronize_event, hipEventSynchronize)

/// Functions bound only from ROCm 6, since virtual memory changed its structures during ROCm 5.
#define ULLAGE_HIP_6_FUNCTIONS(X)                    \
  X(get_properties, hipGetDevicePropertiesR0600)     \
  X(get_granularity, hipMemGetAllocationGranularity) \
  X(reserve_addresses, hipMemAddressReserve)         \
  X(free_addresses, hipMemAddressFree)               \
  X(create_handle, hipMemCreate)                     \
  X(release_handle, hipMemRelease)                   \
  X(map, hipMemMap)                                  \
  X(unmap, hipMemUnmap)                              \
  X(set_access, hipMemSetAccess)                     \
  X(get_access, hipMemGetAccess)

#define ULLAGE_HIP_5_FUNCTIONS(X) X(get_rocm5_properties, hipGetDeviceProperties)

class Api final : public cuda_like::Api {
 public:
  Api() noexcept : cuda_like::Api("HIP", kStickyCodes) {}

  /// Loads and initialises the runtime, or says why it cannot be used.
  static Result<std::shared_ptr<const Api>> load();

  Version version;

  // Bound first, to find and report a runtime that lacks the other functions.
  Code (*hipRuntimeGetVersion)(int*) = nullptr;
  const char* (*hipGetErrorString)(Code) = nullptr;

  Function<unsigned> initialise{};
  Function<> get_last_error{};
  Function<Ordinal*> get_current_device{};
  Function<Ordinal> set_current_device{};
  Function<char*, int, Ordinal> get_bus_id{};
  Function<Rocm5Properties*, Ordinal> get_rocm5_properties{};
  Function<Rocm6Properties*, Ordinal> get_properties{};
  Function<Ordinal, unsigned> enable_peer_access{};
  Function<cuda_like::Flags*, const cuda_like::Location*, Pointer> get_access{};
  Function<PointerAttributes*, const void*> get_pointer_attributes{};
  Function<Pointer, Ordinal, Pointer, Ordinal, std::size_t, StreamHandle> copy_between_peers{};

  /// Returns the stream's device, or -1 if the handle is no stream.
  DriverFunction<Ordinal(StreamHandle)> get_stream_device{};

 private:
  Status bind(const SharedLibrary& library);

  [[nodiscard]] const char* words_for(Code code) const noexcept override;
  void dismiss(Code code) const noexcept override;
};

/// Writes a version, such as `6.4`.
std::string format_version(Version version);

}  // namespace ullage::detail::hip
