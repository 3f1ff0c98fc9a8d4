#pragma once

#include "doubles/opencl/state.hpp"

/// The system's own function of this name.
#define DRIVER(name) ::ullage::testing::opencl_double::driver_function<name>(#name)

namespace ullage::testing::opencl_double {

[[noreturn]] void die(const std::string& message);

/// Aborts if the system's ICD loader has no such function.
void* driver_symbol(const char* name);

template <auto Function>
auto driver_function(const char* name) {
  static const auto function = reinterpret_cast<decltype(Function)>(driver_symbol(name));
  return function;
}

/// Thrown to end a call with an error, and caught before it returns.
struct Refusal {
  cl_int error;
};

inline void check(cl_int error) {
  if (error != CL_SUCCESS) {
    throw Refusal{error};
  }
}

inline void require(bool holds, cl_int error) {
  check(holds ? CL_SUCCESS : error);
}

/// Calls a function whose last parameter receives its error.
template <typename Function, typename... Arguments>
auto checked(Function function, Arguments... arguments) {
  cl_int error = CL_SUCCESS;
  const auto result = function(arguments..., &error);
  check(error);
  return result;
}

/// Whether that many more bytes fit in the device's memory.
bool has_room(cl_device_id device, std::uint64_t bytes);

/// One call into the double. It holds the lock, except inside `unlocked`.
class Call {
 public:
  explicit Call(const char* function) : function_(function), lock_(state().mutex) {}
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() { unlock(); }

  [[nodiscard]] const char* function() const { return function_; }

  /// Counts the call, and refuses it if a test planned that.
  void admit() const;
  void violation(const std::string& what) const;

  /// Lets the queue's work start, as soon as the lock is dropped.
  void flush(Queue& queue);

  /// For driver calls that may block.
  template <typename Body>
  cl_int unlocked(Body body) {
    unlock();
    const cl_int result = body();
    lock_.lock();
    return result;
  }

  /// Starts to track an object that the driver has made.
  template <typename T>
  T& adopt(const char* kind, typename T::Handle real) const {
    const auto object = std::make_shared<T>();
    object->kind = kind;
    object->number = ++state().objects_created;
    object->real = real;
    state().objects.emplace(object->number, object);
    return *object;
  }

  /// Refuses the call unless the handle is a live T.
  template <typename T>
  std::shared_ptr<T> find(typename T::Handle handle, cl_int error = T::kInvalid) const {
    std::shared_ptr<T> object = std::dynamic_pointer_cast<T>(find_object(handle));
    require(object != nullptr, error);
    return object;
  }

  template <typename T>
  void release(const std::shared_ptr<T>& object, cl_int (*release_real)(typename T::Handle)) {
    if (--object->references == 0) {
      state().objects.erase(object->number);
    }
    check(unlocked([&] { return release_real(object->real); }));
  }

 private:
  [[nodiscard]] std::shared_ptr<Object> find_object(const void* handle) const;
  void unlock();

  const char* function_;
  std::unique_lock<std::mutex> lock_;
  std::vector<cl_event> gates_to_open_;
};

/// Runs the body of a function that returns its error.
template <typename Body>
cl_int serve(const char* function, Body body) {
  Call call(function);
  try {
    call.admit();
    body(call);
    return CL_SUCCESS;
  } catch (const Refusal& refusal) {
    return refusal.error;
  }
}

/// Runs the body of a function that returns a pointer and stores its error.
template <typename Body>
auto serve(const char* function, cl_int* error_out, Body body) {
  std::invoke_result_t<Body, Call&> result = nullptr;
  const cl_int error = serve(function, [&](Call& call) { result = body(call); });
  if (error_out != nullptr) {
    *error_out = error;
  }
  return result;
}

}  // namespace ullage::testing::opencl_double
