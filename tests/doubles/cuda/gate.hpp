#pragma once

#include <cuda.h>

#include <mutex>
#include <string_view>
#include <type_traits>

#include "doubles/cuda/driver.hpp"

// The way in to the process's one driver: its lock, and the checks that all calls share.
namespace ullage::testing::driver_model {

/// What a call requires of the driver. Each level includes the ones before it.
enum class Needs {
  nothing,
  no_fork,
  initialisation,
  context,
  no_capture,  ///< The call is one of those that a capture makes unsafe.
};

/// Holds the driver's lock.
class Visit {
 public:
  /// Violations are put down to `function`.
  explicit Visit(std::string_view function = {});

  [[nodiscard]] Driver& driver() const { return *driver_; }

  /// Counts the call, and refuses it if its needs are not met or a failure was planned.
  void admit(std::string_view function, Needs needs) const;

 private:
  std::unique_lock<std::mutex> lock_;
  Driver* driver_;
};

/// Turns a body's refusal into its result. A body that returns nothing has succeeded.
template <typename Body>
CUresult attempt(const Visit& visit, Body body) {
  try {
    if constexpr (std::is_void_v<std::invoke_result_t<Body, Driver&>>) {
      body(visit.driver());
      return CUDA_SUCCESS;
    } else {
      return body(visit.driver());
    }
  } catch (const Refusal& refusal) {
    return refusal.error;
  }
}

/// Runs the body of a driver function.
template <typename Body>
CUresult call(std::string_view function, Needs needs, Body body) {
  const Visit visit(function);
  return attempt(visit, [&](Driver& driver) {
    visit.admit(function, needs);
    return body(driver);
  });
}

/// Runs a host callback on this thread, and refuses any call that it makes.
void run_callback(CUhostFn callback, void* argument);

void replace_driver();

}  // namespace ullage::testing::driver_model
