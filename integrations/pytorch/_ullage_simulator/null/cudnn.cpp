// The answers of the null cuDNN. It has one engine, with no knobs, no notes and no workspace.

#include <array>
#include <cstddef>
#include <cstdint>

#include "common.hpp"

namespace {

constexpr std::array kVersion{ULLAGE_CUDNN_MAJOR, ULLAGE_CUDNN_MINOR, ULLAGE_CUDNN_PATCH};

// From cudnnBackendAttributeType_t.
constexpr int kInt64 = 3;
constexpr int kInt32 = 23;

// From cudnnBackendAttributeName_t.
constexpr int kHeuristicResults = 202;
constexpr int kEngineOfConfiguration = 300;
constexpr int kEngineCount = 802;

/// The caller makes the descriptors that it asks for, so those need only be counted.
bool has_value(int attribute, int type) {
  return type == kInt64 || type == kInt32 || attribute == kHeuristicResults ||
         attribute == kEngineOfConfiguration;
}

}  // namespace

extern "C" {

std::size_t cudnnGetVersion() {
  return kVersion[0] * 10000 + kVersion[1] * 100 + kVersion[2];
}

std::size_t cudnnGetCudartVersion() {
  return ULLAGE_CUDA_MAJOR * 1000 + ULLAGE_CUDA_MINOR * 10;
}

int cudnnGetProperty(unsigned part, int* number) {
  return answer(number, kVersion.at(part));
}

const char* cudnnGetErrorString(int /*status*/) {
  return "an error in the null cuDNN";
}

void cudnnGetLastErrorString(char* text, std::size_t /*size*/) {
  *text = '\0';
}

int cudnnGetStream(void* /*handle*/, void** stream) {
  return answer(stream, nullptr);
}

int cudnnBackendCreateDescriptor(int /*type*/, void** descriptor) {
  return create(descriptor);
}

int cudnnBackendGetAttribute(void* /*descriptor*/, int attribute, int type, std::int64_t wanted,
                             std::int64_t* count, void* values) {
  if (count != nullptr) {
    *count = has_value(attribute, type) ? 1 : 0;
  }
  if (wanted > 0 && type == kInt64) {
    *static_cast<std::int64_t*>(values) = attribute == kEngineCount ? 1 : 0;
  } else if (wanted > 0 && type == kInt32) {
    *static_cast<std::int32_t*>(values) = 0;
  }
  return kSuccess;
}

int cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize(
    void* /*handle*/, int /*mode*/, int /*operations*/, void* /*x*/, void* /*z*/, void* /*y*/,
    void* /*parameters*/, void* /*activation*/, std::size_t* size) {
  return answer(size, 0);
}

int cudnnGetBatchNormalizationBackwardExWorkspaceSize(void* /*handle*/, int /*mode*/,
                                                      int /*operations*/, void* /*x*/, void* /*y*/,
                                                      void* /*dy*/, void* /*dz*/, void* /*dx*/,
                                                      void* /*parameters*/, void* /*activation*/,
                                                      std::size_t* size) {
  return answer(size, 0);
}

int cudnnGetBatchNormalizationTrainingExReserveSpaceSize(void* /*handle*/, int /*mode*/,
                                                         int /*operations*/, void* /*activation*/,
                                                         void* /*x*/, std::size_t* size) {
  return answer(size, 0);
}

}  // extern "C"
