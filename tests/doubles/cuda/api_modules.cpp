// Kernels that PyTorch compiles as it runs. Like all others, they touch no memory.

#include "doubles/cuda/control.hpp"
#include "doubles/cuda/operators.hpp"

namespace ullage::testing::cuda_double {

extern "C" {

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  *module = static_cast<CUmodule>(const_cast<void*>(image));
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* /*name*/) {
  *function = reinterpret_cast<CUfunction>(module);
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction /*function*/, unsigned /*grid_x*/, unsigned /*grid_y*/,
                        unsigned /*grid_z*/, unsigned /*block_x*/, unsigned /*block_y*/,
                        unsigned /*block_z*/, unsigned /*shared*/, CUstream stream,
                        void** /*arguments*/, void** /*extra*/) {
  if (is_launch_stray()) {
    throw_not_modelled("a kernel that was compiled at run time");
  }
  return launch(stream, 0, 0);
}

}  // extern "C"

}  // namespace ullage::testing::cuda_double
