#pragma once

#include <cuda.h>
#include <dlfcn.h>

#include <type_traits>

#include <ullage/ullage.hpp>

// Quoting in two steps lets cuda.h first turn a name into its current version's.
#define QUOTED(name) #name
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define CUDA(name) reinterpret_cast<decltype(&name)>(::dlsym(cuda_driver(), QUOTED(name)))

namespace ullage::testing {

inline void* cuda_driver() {
  static void* const library = ::dlopen("libcuda.so.1", RTLD_NOW);
  return library;
}

/// Makes a driver call in the device's context. None is current otherwise, so the library must
/// always bring its own.
template <typename... Parameters>
CUresult call_in(Device device, CUresult (*function)(Parameters...),
                 std::type_identity_t<Parameters>... arguments) {
  auto* context = static_cast<CUcontext>(device.native_context().value());
  CUDA(cuCtxPushCurrent)(context);
  const CUresult result = function(arguments...);
  CUDA(cuCtxPopCurrent)(&context);
  return result;
}

}  // namespace ullage::testing
