#include "doubles/cudart/runtime.hpp"

#include <array>
#include <mutex>
#include <utility>

#include "doubles/cuda/settings.hpp"

namespace ullage::testing::runtime_model {
namespace {

constexpr int kOldestDriver = CUDART_VERSION / 1000 * 1000;

constinit std::mutex contexts_mutex;
constinit std::array<CUcontext, driver_model::kMaxDevices> contexts{};

const char* text_of(cudaError_t error, CUresult (*look_up)(CUresult, const char**)) {
  const char* text = nullptr;
  look_up(static_cast<CUresult>(error), &text);
  return text != nullptr ? text : "unrecognized error code";
}

}  // namespace

// The two number their errors alike.
cudaError_t report(CUresult result) {
  const auto error = static_cast<cudaError_t>(result);
  if (error != cudaSuccess && error != cudaErrorNotReady) {
    this_thread.last_error = error;
  }
  return error;
}

CUresult start() {
  if (this_thread.has_started) {
    return CUDA_SUCCESS;
  }
  int version = 0;
  cuDriverGetVersion(&version);
  if (version < kOldestDriver) {
    return static_cast<CUresult>(cudaErrorInsufficientDriver);
  }
  const CUresult result = cuInit(0);
  this_thread.has_started = result == CUDA_SUCCESS;
  return result;
}

CUresult primary_context(int device, CUcontext& context) {
  CUdevice handle = 0;
  const std::lock_guard lock(contexts_mutex);
  const auto index = static_cast<std::size_t>(device);
  if (index >= contexts.size() || contexts.at(index) == nullptr) {
    CUresult result = cuDeviceGet(&handle, device);
    if (result == CUDA_SUCCESS) {
      result = cuDevicePrimaryCtxRetain(&contexts.at(index), handle);
    }
    if (result != CUDA_SUCCESS) {
      return result;
    }
  }
  context = contexts.at(index);
  return CUDA_SUCCESS;
}

CUresult bind_context() {
  CUcontext context = nullptr;
  CUresult result = start();
  if (result == CUDA_SUCCESS) {
    result = primary_context(this_thread.device, context);
  }
  return result == CUDA_SUCCESS ? cuCtxSetCurrent(context) : result;
}

extern "C" {

cudaError_t cudaGetLastError() {
  return std::exchange(this_thread.last_error, cudaSuccess);
}

cudaError_t cudaPeekAtLastError() {
  return this_thread.last_error;
}

const char* cudaGetErrorName(cudaError_t error) {
  return text_of(error, cuGetErrorName);
}

const char* cudaGetErrorString(cudaError_t error) {
  return text_of(error, cuGetErrorString);
}

}  // extern "C"

}  // namespace ullage::testing::runtime_model
