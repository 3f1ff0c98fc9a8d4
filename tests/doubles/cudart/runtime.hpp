#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <bit>

// What the calls of the runtime's double share: each thread's device and last error, and the lazy
// binding of primary contexts. The driver's double does the checking.

namespace ullage::testing::runtime_model {

struct ThreadState {
  int device = 0;
  bool has_started = false;
  cudaError_t last_error = cudaSuccess;
};

// This model makes it one load, so that a benchmark that asks for the device measures little else.
[[gnu::tls_model("initial-exec")]] inline constinit thread_local ThreadState this_thread;

/// Turns the driver's result into the runtime's, and keeps it if it is an error.
cudaError_t report(CUresult result);

/// Starts the driver, and creates no context.
CUresult start();
/// A device's primary context, which the runtime retains once and for good.
CUresult primary_context(int device, CUcontext& context);
/// Makes the primary context of this thread's device current.
CUresult bind_context();

/// Runs the body of a runtime function that needs no context, and reports the driver's result.
template <typename Body>
cudaError_t without_context(Body body) {
  const CUresult started = start();
  return report(started == CUDA_SUCCESS ? body() : started);
}

/// Binds a context, runs the body of a runtime function, and reports the driver's result.
template <typename Body>
cudaError_t in_context(Body body) {
  const CUresult bound = bind_context();
  return report(bound == CUDA_SUCCESS ? body() : bound);
}

inline CUdeviceptr address_of(const void* pointer) {
  return std::bit_cast<CUdeviceptr>(pointer);
}

}  // namespace ullage::testing::runtime_model
