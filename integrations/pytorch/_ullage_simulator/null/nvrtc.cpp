// The answers of the null NVRTC. Every program compiles to one zero byte.

#include <cstddef>

#include "common.hpp"

extern "C" {

int nvrtcVersion(int* major, int* minor) {
  *major = ULLAGE_CUDA_MAJOR;
  return answer(minor, ULLAGE_CUDA_MINOR);
}

int nvrtcGetCUBINSize(void* /*program*/, std::size_t* size) {
  return answer(size, 1);
}

int nvrtcGetCUBIN(void* /*program*/, char* code) {
  return answer(code, 0);
}

}  // extern "C"
