// What the double knows. Callers get handles of the double's own, which are never reused: the
// driver's addresses are, and a stale one could pass for a new object.

#pragma once

#include <CL/cl.h>

#include <bit>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "doubles/clock.hpp"

namespace ullage::testing::opencl_double {

using driver_model::Clock;
using driver_model::Mark;

/// A handle is this plus the object's number: no address, and an unlikely kernel argument.
constexpr std::uint64_t kHandleBase = 0x5c1d'0c1a'0000'0000;

inline std::uint64_t number_of(const void* handle) {
  return std::bit_cast<std::uint64_t>(handle) - kHandleBase;
}

struct Object {
  virtual ~Object() = default;

  [[nodiscard]] std::string name() const { return kind + (" " + std::to_string(number)); }

  const char* kind = nullptr;
  std::uint64_t number = 0;
  int references = 1;
};

template <typename HandleType, cl_int Invalid>
struct Wrapper : Object {
  using Handle = HandleType;
  static constexpr cl_int kInvalid = Invalid;

  [[nodiscard]] Handle handle() const { return std::bit_cast<Handle>(kHandleBase + number); }

  Handle real = nullptr;
};

struct Context : Wrapper<cl_context, CL_INVALID_CONTEXT> {
  cl_device_id device = nullptr;
};

struct Queue : Wrapper<cl_command_queue, CL_INVALID_COMMAND_QUEUE> {
  std::shared_ptr<Context> context;
  bool is_in_order = true;

  /// The driver's user event that unflushed commands wait for. Null if there are none.
  cl_event gate = nullptr;
  std::uint64_t flushes = 0;

  /// The queue's commands so far, and all that they follow.
  Clock clock;
};

struct Event : Wrapper<cl_event, CL_INVALID_EVENT> {
  [[nodiscard]] bool is_held() const { return queue && queue->flushes == earlier_flushes; }

  std::shared_ptr<Queue> queue;  ///< Null for a user event.
  std::uint64_t earlier_flushes = 0;
  Clock clock;  ///< The command and all that it follows.
  cl_int final_status = CL_COMPLETE;
};

struct Extent {
  [[nodiscard]] bool overlaps(Extent other) const {
    return std::max(begin, other.begin) < std::min(end, other.end);
  }

  std::size_t begin = 0;
  std::size_t end = 0;
};

/// One command's use of a whole buffer or sub-buffer.
struct Use {
  Extent extent;
  Mark command;
  bool writes;
  const char* function;
};

/// The bytes that a buffer shares with its sub-buffers.
struct Storage {
  explicit Storage(std::size_t bytes) : size(bytes) {}
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  ~Storage();

  std::size_t size;
  bool awaits_first_use = true;
  bool is_counted = false;  ///< Against the device's memory.
  std::vector<Use> uses;    ///< Those that a later command could race with.
};

struct Buffer : Wrapper<cl_mem, CL_INVALID_MEM_OBJECT> {
  [[nodiscard]] Extent part(std::size_t offset, std::size_t size) const {
    return {extent.begin + offset, extent.begin + offset + size};
  }

  std::shared_ptr<Storage> storage;
  Extent extent;  ///< Within the storage.
};

struct Mapping {
  std::shared_ptr<Buffer> buffer;
  Extent extent;  ///< Within the buffer's storage.
  const void* address = nullptr;
  bool writes = false;
  Clock transfers;  ///< The commands that use these addresses as their host memory.
};

/// A plan to let `skip` calls pass and then fail `count`.
struct Fault {
  /// The outcome of one more call.
  cl_int next() {
    if (skip > 0) {
      --skip;
    } else if (count > 0) {
      --count;
      return error;
    }
    return CL_SUCCESS;
  }

  cl_int error = CL_SUCCESS;
  int skip = 0;
  int count = 0;
};

struct Function {
  std::uint64_t calls = 0;
  Fault at_call;
  Fault at_completion;
};

/// What the device pretends to be, as `configure` lists it. PoCL answers for whatever is not set.
struct Settings {
  std::optional<std::uint64_t> total_bytes;
  std::optional<std::uint64_t> largest_buffer_bytes;
  std::optional<std::uint64_t> amd_free_kib;
  std::optional<std::string> version;
  bool discrete = false;
  bool nvidia = false;
};

struct State {
  /// Guards all of the state, and every object.
  std::mutex mutex;

  Settings settings;
  std::map<std::string, Function> functions;
  std::vector<std::string> violations;

  std::uint64_t objects_created = 0;
  std::map<std::uint64_t, std::shared_ptr<Object>> objects;  ///< The unreleased ones, by number.
  std::vector<Mapping> mappings;
  std::uint64_t used_bytes = 0;

  /// The commands that the host has waited for, which precede whatever is enqueued from now on.
  Clock awaited;

  /// Each kernel's buffers, as handles, since being an argument does not keep a buffer alive.
  std::map<cl_kernel, std::map<cl_uint, cl_mem>> kernel_arguments;
};

/// Never destroyed, because calls may come at any stage of exit.
inline State& state() {
  static auto* const instance = new State;
  return *instance;
}

inline Storage::~Storage() {
  state().used_bytes -= is_counted ? size : 0;
}

}  // namespace ullage::testing::opencl_double
