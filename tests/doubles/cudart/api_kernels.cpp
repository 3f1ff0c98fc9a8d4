// A kernel takes its turn on its stream, and touches no memory.

#include <algorithm>
#include <mutex>
#include <string>
#include <vector>

#include "doubles/cuda/control.hpp"
#include "doubles/cuda/operators.hpp"
#include "doubles/cudart/runtime.hpp"

namespace ullage::testing::runtime_model {
namespace {

/// Of the launch that this thread is making.
constinit thread_local cudaStream_t configured_stream = nullptr;

struct Kernel {
  const void* function;
  const char* name;
};

constinit std::mutex kernels_mutex;

// It is never destroyed, since kernels may be launched during exit.
std::vector<Kernel>& kernels() {
  static auto* const all = new std::vector<Kernel>;
  return *all;
}

std::string name_of(const void* function) {
  const std::lock_guard lock(kernels_mutex);
  const auto found = std::ranges::find(kernels(), function, &Kernel::function);
  return found != kernels().end() ? found->name : "with no name";
}

/// The kernel of `torch.cuda._sleep` has no results, so it needs no operator to supply them.
void refuse_unless_sleep(const void* function) {
  const std::string name = name_of(function);
  if (name.find("spin_kernel") == std::string::npos) {
    cuda_double::throw_not_modelled("the kernel " + name);
  }
}

cudaError_t launch(const void* function, cudaStream_t stream) {
  if (cuda_double::is_launch_stray()) {
    refuse_unless_sleep(function);
  }
  return in_context([&] { return cuda_double::launch(stream, 0, 0); });
}

}  // namespace

extern "C" {

cudaError_t cudaLaunchKernel(const void* function, dim3 /*grid*/, dim3 /*block*/,
                             void** /*arguments*/, std::size_t /*shared*/, cudaStream_t stream) {
  return launch(function, stream);
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* configuration, const void* function,
                                void** /*arguments*/) {
  return launch(function, configuration->stream);
}

cudaError_t cudaLaunchCooperativeKernel(const void* function, dim3 /*grid*/, dim3 /*block*/,
                                        void** /*arguments*/, std::size_t /*shared*/,
                                        cudaStream_t stream) {
  return launch(function, stream);
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* /*function*/) {
  *attributes = {};
  attributes->numRegs = 32;
  attributes->maxThreadsPerBlock = 1024;
  attributes->ptxVersion = 90;
  attributes->binaryVersion = 90;
  return cudaSuccess;
}

cudaError_t cudaFuncSetAttribute(const void* /*function*/, cudaFuncAttribute /*attribute*/,
                                 int /*value*/) {
  return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks,
                                                                   const void* /*function*/,
                                                                   int /*block_size*/,
                                                                   std::size_t /*shared*/,
                                                                   unsigned /*flags*/) {
  *blocks = 1;
  return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* function,
                                                          int block_size, std::size_t shared) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, function, block_size,
                                                                shared, 0);
}

// The code that nvcc generates calls the rest, by these names.
// NOLINTBEGIN(readability-identifier-naming)

void** __cudaRegisterFatBinary(void* /*binary*/) {
  static void* handle = nullptr;
  return &handle;
}

void __cudaRegisterFatBinaryEnd(void** /*handle*/) {}
void __cudaUnregisterFatBinary(void** /*handle*/) {}
void __cudaRegisterVar(void** /*handle*/, ...) {}

void __cudaRegisterFunction(void** /*handle*/, const void* function, const char* name, ...) {
  const std::lock_guard lock(kernels_mutex);
  kernels().push_back({function, name});
}

unsigned __cudaPushCallConfiguration(dim3 /*grid*/, dim3 /*block*/, std::size_t /*shared*/,
                                     cudaStream_t stream) {
  configured_stream = stream;
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* /*grid*/, dim3* /*block*/, std::size_t* /*shared*/,
                                       cudaStream_t* stream) {
  *stream = configured_stream;
  return cudaSuccess;
}

#if CUDART_VERSION >= 13000
cudaError_t __cudaGetKernel(cudaKernel_t* kernel, const void* function) {
  *kernel = static_cast<cudaKernel_t>(const_cast<void*>(function));
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(cudaKernel_t function, dim3 /*grid*/, dim3 /*block*/,
                               void** /*arguments*/, std::size_t /*shared*/, cudaStream_t stream) {
  return launch(function, stream);
}
#endif

// NOLINTEND(readability-identifier-naming)

}  // extern "C"

}  // namespace ullage::testing::runtime_model
