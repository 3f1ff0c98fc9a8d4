#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "backend/shared_library.hpp"
#include "core/errors.hpp"

// What CUDA's driver and HIP's runtime have in common, so that building needs neither's toolkit. A
// test checks every line of it against the headers of both vendors.

namespace ullage::detail::cuda_like {

using Code = int;
using Ordinal = int;
using Pointer = unsigned long long;
using Handle = unsigned long long;
using Flags = unsigned long long;
using StreamHandle = void*;
using EventHandle = void*;

inline constexpr Code kSuccess = 0;
inline constexpr Code kInvalidValue = 1;
inline constexpr Code kOutOfMemory = 2;
inline constexpr Code kNotInitialised = 3;
inline constexpr Code kDeinitialised = 4;
inline constexpr Code kNoDevice = 100;
inline constexpr Code kInvalidHandle = 400;
inline constexpr Code kNotReady = 600;
inline constexpr Code kPeerAccessAlreadyEnabled = 704;
inline constexpr Code kContextIsDestroyed = 709;
inline constexpr Code kNotPermitted = 800;  ///< CUDA only.
inline constexpr Code kNotSupported = 801;
inline constexpr Code kCaptureImplicit = 906;

inline constexpr int kAllocationPinned = 1;
inline constexpr int kLocationDevice = 1;
inline constexpr int kLocationHostNode = 3;  ///< CUDA only.
inline constexpr int kAccessReadWrite = 3;
inline constexpr int kGranularityMinimum = 0;
inline constexpr int kGranularityRecommended = 1;
inline constexpr int kCaptureModeRelaxed = 2;
inline constexpr int kCaptureStatusNone = 0;
inline constexpr unsigned kHostAllocPortable = 1;
inline constexpr unsigned kAttachGlobal = 1;
inline constexpr unsigned kStreamNonBlocking = 1;
inline constexpr unsigned kEventWithTiming = 0;
inline constexpr unsigned kEventDisableTiming = 2;
inline constexpr std::uintptr_t kPerThreadStream = 2;

struct Location {
  int type = kLocationDevice;
  int id = 0;
};

struct AllocationProperties {
  int type = kAllocationPinned;
  int handle_types = 0;
  Location location{};
  void* windows_metadata = nullptr;
  unsigned char compression = 0;
  unsigned char rdma_capable = 0;
  unsigned short usage = 0;
  std::array<unsigned char, 4> reserved{};
};

struct Access {
  Location location{};
  int flags = kAccessReadWrite;
};

template <typename... Parameters>
using Function = DriverFunction<Code(Parameters...)>;

/// The error for a driver that cannot be used.
inline Error unavailable(const std::string& reason, Code code = 0) {
  return {ErrorCode::unavailable, reason, code};
}

/// A loaded driver. Each vendor binds these functions to its own names, and adds others.
class Api {
 public:
  Api(const Api&) = delete;
  Api& operator=(const Api&) = delete;
  virtual ~Api() = default;

  /// Turns a failure into an error whose code tells a shortage from a lost device.
  [[nodiscard]] Status check(const char* function, Code code) const;

  /// The driver's words for an error, and its number.
  [[nodiscard]] std::string describe(Code code) const;

  /// For calls that need no current device.
  template <typename Signature, typename... Arguments>
  Status call(const DriverFunction<Signature>& function, Arguments... arguments) const {
    return check(function.name, try_call(function, arguments...));
  }

  /// Returns the driver's bare code, for calls whose failure is expected or cannot be helped.
  template <typename Signature, typename... Arguments>
  // NOLINTNEXTLINE(modernize-use-nodiscard)
  Code try_call(const DriverFunction<Signature>& function, Arguments... arguments) const noexcept {
    const Code code = function.call(arguments...);
    if (code != kSuccess) {
      dismiss(code);
    }
    return code;
  }

  /// An attribute that an older driver does not know is absent.
  [[nodiscard]] bool has(Ordinal device, int attribute) const noexcept;

  const char* const vendor;  ///< "CUDA" or "HIP".

  Function<int*> count_devices{};
  Function<char*, int, Ordinal> get_name{};
  Function<std::size_t*, Ordinal> get_total{};
  Function<int*, int, Ordinal> get_attribute{};
  Function<int*, Ordinal, Ordinal> can_access_peer{};
  Function<> synchronize_device{};

  Function<std::size_t*, std::size_t*> get_memory_info{};
  Function<Pointer*, std::size_t> allocate{};
  Function<Pointer*, std::size_t, unsigned> allocate_managed{};
  Function<Pointer> free{};
  Function<void**, std::size_t, unsigned> allocate_pinned{};
  Function<void*> free_pinned{};

  Function<std::size_t*, const AllocationProperties*, int> get_granularity{};
  Function<Pointer*, std::size_t, std::size_t, Pointer, Flags> reserve_addresses{};
  Function<Pointer, std::size_t> free_addresses{};
  Function<Handle*, std::size_t, const AllocationProperties*, Flags> create_handle{};
  Function<Handle> release_handle{};
  Function<Pointer, std::size_t, std::size_t, Handle, Flags> map{};
  Function<Pointer, std::size_t> unmap{};
  Function<Pointer, std::size_t, const Access*, std::size_t> set_access{};

  Function<Pointer, const void*, std::size_t, StreamHandle> upload{};
  Function<void*, Pointer, std::size_t, StreamHandle> download{};
  Function<Pointer, Pointer, std::size_t, StreamHandle> copy{};
  Function<Pointer, unsigned char, std::size_t, StreamHandle> fill{};

  Function<StreamHandle*, unsigned> create_stream{};
  Function<StreamHandle> destroy_stream{};
  Function<StreamHandle> synchronize_stream{};
  Function<StreamHandle, EventHandle, unsigned> queue_wait{};
  Function<StreamHandle, int*> is_capturing{};
  Function<int*> exchange_capture_mode{};

  Function<EventHandle*, unsigned> create_event{};
  Function<EventHandle> destroy_event{};
  Function<EventHandle, StreamHandle> record_event{};
  Function<EventHandle> query_event{};
  Function<float*, EventHandle, EventHandle> get_elapsed_time{};
  Function<EventHandle> synchronize_event{};

 protected:
  /// After any of `sticky_codes`, every later call on the device fails too.
  explicit Api(const char* vendor_name, std::span<const Code> sticky_codes = {}) noexcept
      : vendor(vendor_name), sticky_codes_(sticky_codes) {}

 private:
  /// The driver's words for an error, or null if it has none.
  [[nodiscard]] virtual const char* words_for(Code code) const noexcept = 0;

  /// Keeps a failure of ours from turning up in the user's own checks.
  virtual void dismiss(Code /*code*/) const noexcept {}

  std::span<const Code> sticky_codes_;
};

}  // namespace ullage::detail::cuda_like
