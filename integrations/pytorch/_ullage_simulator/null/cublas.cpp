// The answers of the null cuBLAS.

#include "common.hpp"

constexpr int kDefaultMode = 0;

extern "C" {

int cublasGetMathMode(void* /*handle*/, int* mode) {
  return answer(mode, kDefaultMode);
}

int cublasGetPointerMode_v2(void* /*handle*/, int* mode) {
  return answer(mode, kDefaultMode);
}

}  // extern "C"
