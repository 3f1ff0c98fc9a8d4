#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ullage/export.h"
#include "ullage/result.hpp"
#include "ullage/stream.hpp"

namespace ullage {

namespace detail {
class DeviceState;
struct HandleAccess;
}  // namespace detail

struct BackendInfo {
  std::string name;  ///< `host`, `cuda`, `hip`, `metal` or `opencl`.
  bool available = false;
  std::string reason;  ///< Why it is not available.
};

struct DeviceInfo {
  std::string name;  ///< `host`, `cuda:0`, `opencl:1`.
  std::string backend;
  std::string model;
  std::string driver;    ///< Its version.
  bool unified = false;  ///< Whether its memory is the host's.
  bool is_cpu = false;   ///< The host, or a driver that runs on its processor, as PoCL does.
};

/// Who holds a device's memory. Where all five parts are known, they add up to the total.
struct DeviceMemory {
  std::uint64_t total_bytes = 0;  ///< On unified memory, no more than the container allows.
  std::uint64_t live_bytes = 0;   ///< In live blocks of this process's pools.
  std::uint64_t idle_bytes = 0;   ///< The rest of those pools' pages.
  std::optional<std::uint64_t> rest_of_process_bytes;  ///< The context and other libraries.
  std::optional<std::uint64_t> other_processes_bytes;  ///< With the driver's and the system's own.
  std::optional<std::uint64_t> free_bytes;
};

/// A handle to one device. Every call is thread-safe.
///
/// Opening one and reading its figures create no context, unless the driver has no other way to
/// tell. A pool or a stream does: on CUDA it is the primary context, which the runtime API shares.
class ULLAGE_API Device {
 public:
  /// Loads only the driver that `name` needs. The error says why there is no such device.
  static Result<Device> open(std::string_view name);

  /// Listing devices or back ends loads every driver. The host comes first.
  static std::vector<Device> all();
  static std::vector<BackendInfo> backends();

  [[nodiscard]] const DeviceInfo& info() const noexcept;
  [[nodiscard]] Result<DeviceMemory> memory() const;

  /// The `CUcontext`, `MTLDevice` or `cl_context` that pools use. The host and HIP have none, and
  /// give null. It is never released.
  [[nodiscard]] Result<void*> native_context() const;

  /// Makes a stream that is not ordered with the default one.
  [[nodiscard]] Result<HeldStream> create_stream() const;

  /// Promises that your own stream will outlive the result, which puts it on the pools' hot path.
  [[nodiscard]] Result<HeldStream> hold_stream(Stream stream) const;

  /// An event that is done once all work now queued on `stream` is.
  [[nodiscard]] Result<Event> record(Stream stream) const;

  /// Makes later work on `stream` wait for `event`, which may be another device's.
  Status wait(Stream stream, const Event& event) const;

  /// Waits for the work now queued on `stream`, and reports its errors.
  Status synchronize(Stream stream = {}) const;

  [[nodiscard]] Result<GraphMemory> create_graph_memory() const;

  friend bool operator==(Device, Device) = default;

 private:
  friend class Pool;
  friend struct detail::HandleAccess;
  explicit Device(detail::DeviceState& state) noexcept : state_(&state) {}

  detail::DeviceState* state_;
};

}  // namespace ullage
