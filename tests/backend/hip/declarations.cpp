// Our own declarations of HIP, against AMD's headers. Compiling is the test, once for each release.

#include <hip/hip_runtime_api.h>

#include "backend/hip/api.hpp"
#include "support/same_call.hpp"

namespace ullage::detail {
namespace {

using testing::is_same_call;

#define CHECK_HIP(member, name)                                                               \
  static_assert(is_same_call<testing::Likeness::same_size>(decltype(hip::Api::member.call){}, \
                                                           decltype(&::name){}),              \
                #name);
ULLAGE_HIP_FUNCTIONS(CHECK_HIP)
static_assert(is_same_call(decltype(hip::Api::hipRuntimeGetVersion){}, &hipRuntimeGetVersion));
static_assert(is_same_call(decltype(hip::Api::hipGetErrorString){}, &hipGetErrorString));

#if HIP_VERSION_MAJOR > 5
ULLAGE_HIP_6_FUNCTIONS(CHECK_HIP)
SAME(offsetof(hip::Rocm6Properties, architecture), offsetof(hipDeviceProp_t, gcnArchName));
SAME(offsetof(hip::PointerAttributes, type), offsetof(hipPointerAttribute_t, type));
SAME(offsetof(cuda_like::AllocationProperties, type), offsetof(hipMemAllocationProp, type));
SAME(offsetof(cuda_like::AllocationProperties, location.id),
     offsetof(hipMemAllocationProp, location.id));
SAME(offsetof(cuda_like::Access, flags), offsetof(hipMemAccessDesc, flags));
SAME(hip::kMemoryTypeUnregistered, hipMemoryTypeUnregistered);
SAME(hip::kAttributeVirtualMemory, hipDeviceAttributeVirtualMemoryManagementSupported);
SAME(cuda_like::kAllocationPinned, hipMemAllocationTypePinned);
SAME(cuda_like::kLocationDevice, hipMemLocationTypeDevice);
SAME(cuda_like::kAccessReadWrite, hipMemAccessFlagsProtReadWrite);
SAME(cuda_like::kGranularityMinimum, hipMemAllocationGranularityMinimum);
#else
ULLAGE_HIP_5_FUNCTIONS(CHECK_HIP)
SAME(offsetof(hip::Rocm5Properties, architecture), offsetof(hipDeviceProp_t, gcnArchName));
#endif

SAME(cuda_like::kSuccess, hipSuccess);
SAME(cuda_like::kInvalidValue, hipErrorInvalidValue);
SAME(cuda_like::kOutOfMemory, hipErrorOutOfMemory);
SAME(cuda_like::kDeinitialised, hipErrorDeinitialized);
SAME(cuda_like::kNoDevice, hipErrorNoDevice);
SAME(cuda_like::kInvalidHandle, hipErrorInvalidHandle);
SAME(cuda_like::kNotReady, hipErrorNotReady);
SAME(cuda_like::kPeerAccessAlreadyEnabled, hipErrorPeerAccessAlreadyEnabled);
SAME(cuda_like::kContextIsDestroyed, hipErrorContextIsDestroyed);
SAME(cuda_like::kCaptureImplicit, hipErrorStreamCaptureImplicit);
SAME(hip::kInsufficientDriver, hipErrorInsufficientDriver);
SAME(hip::kInvalidDevice, hipErrorInvalidDevice);
static_assert(hip::kStickyCodes == std::array<int, 5>{hipErrorECCNotCorrectable,
                                                      hipErrorIllegalAddress, hipErrorLaunchTimeOut,
                                                      hipErrorAssert, hipErrorLaunchFailure});
SAME(hip::kAttributeIntegrated, hipDeviceAttributeIntegrated);
SAME(hip::kAttributeManagedMemory, hipDeviceAttributeManagedMemory);
SAME(hip::kHostAllocCoherent, hipHostMallocCoherent);
SAME(cuda_like::kHostAllocPortable, hipHostMallocPortable);
SAME(cuda_like::kAttachGlobal, hipMemAttachGlobal);
SAME(cuda_like::kStreamNonBlocking, hipStreamNonBlocking);
SAME(cuda_like::kEventWithTiming, hipEventDefault);
SAME(cuda_like::kEventDisableTiming, hipEventDisableTiming);
SAME(cuda_like::kCaptureModeRelaxed, hipStreamCaptureModeRelaxed);
SAME(cuda_like::kCaptureStatusNone, hipStreamCaptureStatusNone);

}  // namespace
}  // namespace ullage::detail
