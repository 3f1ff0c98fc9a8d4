#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "backend/shared_library.hpp"
#include "core/bytes.hpp"
#include "core/errors.hpp"

// The part of OpenCL 1.2 that we use. A test checks every line of it against Khronos's headers.

namespace ullage::detail::opencl {

using Code = std::int32_t;
using Count = std::uint32_t;
using Query = std::uint32_t;
using Boolean = std::uint32_t;
using Flags = std::uint64_t;
using Size = std::size_t;
using Platform = void*;
using DeviceId = void*;
using Context = void*;
using Queue = void*;
using Buffer = void*;
using EventHandle = void*;

inline constexpr Code kSuccess = 0;
inline constexpr Code kAllocationFailure = -4;
inline constexpr Code kOutOfResources = -5;
inline constexpr Code kOutOfHostMemory = -6;
inline constexpr Code kInvalidQueue = -36;

/// An event's status counts down to this, and goes below it for a failure.
inline constexpr Code kComplete = 0;

inline constexpr Query kDeviceType = 0x1000;
inline constexpr Query kDeviceLargestBuffer = 0x1010;
inline constexpr Query kDeviceAlignmentBits = 0x1019;
inline constexpr Query kDeviceMemorySize = 0x101f;
inline constexpr Query kDeviceName = 0x102b;
inline constexpr Query kDriverVersion = 0x102d;
inline constexpr Query kDeviceVersion = 0x102f;
inline constexpr Query kDeviceExtensions = 0x1030;
inline constexpr Query kDeviceIsUnified = 0x1035;
inline constexpr Query kDeviceUuid = 0x106a;
inline constexpr Query kDeviceFreeKibAmd = 0x4039;
inline constexpr Query kQueueContext = 0x1090;
inline constexpr Query kQueueProperties = 0x1093;
inline constexpr Query kEventStatus = 0x11d3;
inline constexpr Query kSubBufferRegion = 0x1220;
inline constexpr Query kCommandEndNanoseconds = 0x1283;
inline constexpr std::intptr_t kContextPlatform = 0x1084;

inline constexpr Flags kTypeProcessor = 1 << 1;
inline constexpr Flags kTypeAll = 0xffffffff;
inline constexpr Flags kQueueOutOfOrder = 1 << 0;
inline constexpr Flags kReadWrite = 1 << 0;
inline constexpr Flags kInHostMemory = 1 << 4;
inline constexpr Flags kMapReadWrite = 1 << 0 | 1 << 1;
inline constexpr Flags kContentUndefined = 1 << 1;

struct BufferRegion {
  Size origin;
  Size size;
};

using ContextCallback = void (*)(const char*, const void*, Size, void*);
using EventCallback = void (*)(EventHandle, Code, void*);

/// What every enqueued command ends with: the events to wait for, and its own.
#define ULLAGE_EVENTS Count, const EventHandle*, EventHandle*

#define ULLAGE_OPENCL_FUNCTIONS(X)                                                              \
  X(clGetPlatformIDs, Code(Count, Platform*, Count*))                                           \
  X(clGetDeviceIDs, Code(Platform, Flags, Count, DeviceId*, Count*))                            \
  X(clGetDeviceInfo, Code(DeviceId, Query, Size, void*, Size*))                                 \
  X(clCreateContext,                                                                            \
    Context(const std::intptr_t*, Count, const DeviceId*, ContextCallback, void*, Code*))       \
  X(clReleaseContext, Code(Context))                                                            \
  X(clCreateCommandQueue, Queue(Context, DeviceId, Flags, Code*))                               \
  X(clRetainCommandQueue, Code(Queue))                                                          \
  X(clReleaseCommandQueue, Code(Queue))                                                         \
  X(clGetCommandQueueInfo, Code(Queue, Query, Size, void*, Size*))                              \
  X(clCreateBuffer, Buffer(Context, Flags, Size, void*, Code*))                                 \
  X(clCreateSubBuffer, Buffer(Buffer, Flags, Query, const void*, Code*))                        \
  X(clReleaseMemObject, Code(Buffer))                                                           \
  X(clEnqueueMigrateMemObjects, Code(Queue, Count, const Buffer*, Flags, ULLAGE_EVENTS))        \
  X(clEnqueueReadBuffer, Code(Queue, Buffer, Boolean, Size, Size, void*, ULLAGE_EVENTS))        \
  X(clEnqueueWriteBuffer, Code(Queue, Buffer, Boolean, Size, Size, const void*, ULLAGE_EVENTS)) \
  X(clEnqueueCopyBuffer, Code(Queue, Buffer, Buffer, Size, Size, Size, ULLAGE_EVENTS))          \
  X(clEnqueueFillBuffer, Code(Queue, Buffer, const void*, Size, Size, Size, ULLAGE_EVENTS))     \
  X(clEnqueueMapBuffer, void*(Queue, Buffer, Boolean, Flags, Size, Size, ULLAGE_EVENTS, Code*)) \
  X(clEnqueueUnmapMemObject, Code(Queue, Buffer, void*, ULLAGE_EVENTS))                         \
  X(clEnqueueMarkerWithWaitList, Code(Queue, ULLAGE_EVENTS))                                    \
  X(clEnqueueBarrierWithWaitList, Code(Queue, ULLAGE_EVENTS))                                   \
  X(clFlush, Code(Queue))                                                                       \
  X(clFinish, Code(Queue))                                                                      \
  X(clWaitForEvents, Code(Count, const EventHandle*))                                           \
  X(clGetEventInfo, Code(EventHandle, Query, Size, void*, Size*))                               \
  X(clGetEventProfilingInfo, Code(EventHandle, Query, Size, void*, Size*))                      \
  X(clSetEventCallback, Code(EventHandle, Code, EventCallback, void*))                          \
  X(clReleaseEvent, Code(EventHandle))

struct Api {
  /// Loads the ICD loader, or says why it cannot be used.
  static Result<Api> load();

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define ULLAGE_DECLARE(name, signature) DriverFunction<signature> name{};
  ULLAGE_OPENCL_FUNCTIONS(ULLAGE_DECLARE)
#undef ULLAGE_DECLARE
};

/// Turns a failure into an error whose code tells a shortage from the rest.
Status check(const char* function, Code code);

/// Turns the outcome of queued work into an error. Drivers report a kernel's fault with the codes
/// for a shortage or a bad queue, so here those mean neither.
Status check_work(Code code);

template <typename Signature, typename... Arguments>
Status call(const DriverFunction<Signature>& function, Arguments... arguments) {
  return check(function.name, function.call(arguments...));
}

/// For the functions that return what they made, and take their code last.
template <typename Signature, typename... Arguments>
Result<void*> make(const DriverFunction<Signature>& function, Arguments... arguments) {
  Code code = kSuccess;
  void* made = function.call(arguments..., &code);
  return result_of(check(function.name, code), made);
}

/// Waits for an event, and gives the outcome of its command.
Code wait_for_command(const Api& api, EventHandle event);

/// One device, and once it is open, what we made on it.
struct Target {
  const Api* api = nullptr;
  Platform platform = nullptr;
  DeviceId device = nullptr;

  Bytes total = 0;
  Bytes largest_buffer = 0;
  Bytes alignment = 0;
  bool is_processor = false;
  bool is_unified = false;

  Context context = nullptr;
  Queue default_queue = nullptr;

  /// For making slabs, which must not wait behind the user's work.
  Queue service_queue = nullptr;
};

}  // namespace ullage::detail::opencl
