// The answers of the null cuBLASLt. It has one algorithm, which needs no workspace.

#include <cstddef>
#include <cstring>

#include "common.hpp"

constexpr std::size_t kSizeOfHeuristicResult = 96;

extern "C" {

std::size_t cublasLtGetVersion() {
  return ULLAGE_CUDA_MAJOR * 10000 + ULLAGE_CUDA_MINOR * 100;
}

int cublasLtMatmulAlgoGetHeuristic(void* /*handle*/, void* /*operation*/, void* /*a*/, void* /*b*/,
                                   void* /*c*/, void* /*d*/, void* /*preference*/, int /*wanted*/,
                                   void* results, int* count) {
  std::memset(results, 0, kSizeOfHeuristicResult);
  return answer(count, 1);
}

}  // extern "C"
