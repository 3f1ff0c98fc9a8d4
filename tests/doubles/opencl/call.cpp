#include "doubles/opencl/call.hpp"

#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <utility>

namespace ullage::testing::opencl_double {
namespace {

/// A mistake in a loop should not fill the log.
constexpr std::size_t kMostViolations = 100;

thread_local bool is_exiting = false;

}  // namespace

void die(const std::string& message) {
  static_cast<void>(std::fprintf(stderr, "OpenCL double: %s\n", message.c_str()));
  std::abort();
}

void* driver_symbol(const char* name) {
  // By its full path, because the bare name now means this library.
  static void* const loader = ::dlopen(ULLAGE_OPENCL_LOADER, RTLD_NOW | RTLD_LOCAL);
  if (loader == nullptr) {
    die("cannot load " ULLAGE_OPENCL_LOADER);
  }
  void* const symbol = ::dlsym(loader, name);
  if (symbol == nullptr) {
    die(std::string("unknown function ") + name);
  }
  return symbol;
}

bool has_room(cl_device_id device, std::uint64_t bytes) {
  cl_ulong total = 0;
  check(DRIVER(clGetDeviceInfo)(device, CL_DEVICE_GLOBAL_MEM_SIZE, sizeof total, &total, nullptr));
  return state().used_bytes + bytes <= state().settings.total_bytes.value_or(total);
}

void Call::admit() const {
  // A driver loaded by the first call is torn down at about the time that this handler runs.
  [[maybe_unused]] static const int registered = std::atexit([] { is_exiting = true; });
  if (is_exiting) {
    violation("called during exit, when the driver may be gone");
  }
  Function& entry = state().functions[function_];
  ++entry.calls;
  check(entry.at_call.next());
}

void Call::violation(const std::string& what) const {
  if (state().violations.size() < kMostViolations) {
    state().violations.push_back(function_ + (": " + what));
  }
}

void Call::flush(Queue& queue) {
  if (queue.gate != nullptr) {
    check(DRIVER(clFlush)(queue.real));
    gates_to_open_.push_back(std::exchange(queue.gate, nullptr));
    ++queue.flushes;
  }
}

std::shared_ptr<Object> Call::find_object(const void* handle) const {
  const std::uint64_t number = number_of(handle);
  if (const auto found = state().objects.find(number); found != state().objects.end()) {
    return found->second;
  }
  if (number <= state().objects_created) {
    violation("object " + std::to_string(number) + " was already released");
  } else if (handle != nullptr) {
    violation("given something that is no handle");
  }
  return nullptr;
}

void Call::unlock() {
  lock_.unlock();
  // Opening a gate can block: a driver may run the work there and then.
  for (cl_event gate : std::exchange(gates_to_open_, {})) {
    DRIVER(clSetUserEventStatus)(gate, CL_COMPLETE);
    DRIVER(clReleaseEvent)(gate);
  }
}

}  // namespace ullage::testing::opencl_double
