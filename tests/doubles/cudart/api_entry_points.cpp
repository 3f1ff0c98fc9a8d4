// The driver's functions, as a program gets them through the runtime.

#include <algorithm>
#include <array>
#include <string_view>

#include "doubles/cuda/operators.hpp"
#include "doubles/cudart/runtime.hpp"

namespace ullage::testing::runtime_model {
namespace {

/// A real driver lets PyTorch map memory during a capture, and with no current context. The
/// driver's double allows neither, and stays that strict for those who go to it directly.
template <auto Function, typename... Arguments>
CUresult leniently(Arguments... arguments) {
  if (const CUresult bound = bind_context(); bound != CUDA_SUCCESS) {
    return bound;
  }
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  cuThreadExchangeStreamCaptureMode(&mode);
  const CUresult result = Function(arguments...);
  cuThreadExchangeStreamCaptureMode(&mode);
  return result;
}

template <auto Function>
void* lenient() {
  const decltype(Function) wrapper = leniently<Function>;
  return reinterpret_cast<void*>(wrapper);
}

template <const std::string_view& Name>
void not_modelled() {
  cuda_double::throw_not_modelled(Name);
}

// PyTorch will not start without these, though its allocator calls none.
constexpr std::string_view kRetainHandle = "cuMemRetainAllocationHandle";
constexpr std::string_view kGetProperties = "cuMemGetAllocationPropertiesFromHandle";
constexpr std::string_view kSetWords = "cuMemsetD32Async";
constexpr std::string_view kWriteWord = "cuStreamWriteValue32";

struct Substitute {
  std::string_view name;
  void* address;
};

template <const std::string_view& Name>
Substitute stand_in() {
  return {Name, reinterpret_cast<void*>(&not_modelled<Name>)};
}

void* find_substitute(std::string_view name) {
  static const auto substitutes = std::to_array<Substitute>({
      {"cuMemCreate", lenient<&cuMemCreate>()},
      {"cuMemMap", lenient<&cuMemMap>()},
      {"cuMemRelease", lenient<&cuMemRelease>()},
      {"cuMemSetAccess", lenient<&cuMemSetAccess>()},
      {"cuMemUnmap", lenient<&cuMemUnmap>()},
      stand_in<kRetainHandle>(),
      stand_in<kGetProperties>(),
      stand_in<kSetWords>(),
      stand_in<kWriteWord>(),
  });
  const auto* found = std::ranges::find(substitutes, name, &Substitute::name);
  return found != substitutes.end() ? found->address : nullptr;
}

}  // namespace

extern "C" cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function,
                                                        unsigned version, unsigned long long flags,
                                                        cudaDriverEntryPointQueryResult* status) {
  return without_context([&] {
    CUdriverProcAddressQueryResult found = CU_GET_PROC_ADDRESS_SUCCESS;
    CUresult result = CUDA_SUCCESS;
    *function = find_substitute(name);
    if (*function == nullptr) {
      result = cuGetProcAddress(name, function, static_cast<int>(version), flags, &found);
    }
    if (status != nullptr) {
      *status = static_cast<cudaDriverEntryPointQueryResult>(found);
    }
    return result;
  });
}

#if CUDART_VERSION < 13000
extern "C" cudaError_t cudaGetDriverEntryPoint(const char* name, void** function,
                                               unsigned long long flags,
                                               cudaDriverEntryPointQueryResult* status) {
  return cudaGetDriverEntryPointByVersion(name, function, CUDART_VERSION, flags, status);
}
#endif

}  // namespace ullage::testing::runtime_model
