// The answers of the null NCCL. A communicator has one rank, so every collective is a copy.

#include <array>
#include <cstddef>

#include "common.hpp"

extern "C" int cudaMemcpyAsync(void* target, const void* source, std::size_t size, int kind,
                               void* stream);

namespace {

struct UniqueId {
  std::array<char, 128> bytes;
};

constexpr int kUnhandledCudaError = 1;
constexpr int kDeviceToDevice = 3;

/// By ncclDataType_t.
constexpr std::array<std::size_t, 12> kElementSizes{1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};

int copy(const void* source, void* target, std::size_t count, unsigned type, void* stream) {
  if (source == target) {
    return kSuccess;
  }
  const std::size_t size = count * kElementSizes.at(type);
  const int error = cudaMemcpyAsync(target, source, size, kDeviceToDevice, stream);
  return error == 0 ? kSuccess : kUnhandledCudaError;
}

}  // namespace

extern "C" {

int ncclGetVersion(int* version) {
  return answer(version, ULLAGE_NCCL_MAJOR * 10000 + ULLAGE_NCCL_MINOR * 100 + ULLAGE_NCCL_PATCH);
}

const char* ncclGetErrorString(int /*result*/) {
  return "an error in the null NCCL";
}

const char* ncclGetLastError(void* /*communicator*/) {
  return "";
}

int ncclGetUniqueId(UniqueId* id) {
  return answer(id, UniqueId{});
}

int ncclCommInitRank(void** communicator, int ranks, UniqueId /*id*/, int /*rank*/) {
  if (ranks != 1) {
    not_modelled("NCCL with more than one rank");
  }
  return create(communicator);
}

int ncclCommSplit(void* /*parent*/, int color, int /*key*/, void** communicator) {
  return color < 0 ? answer(communicator, nullptr) : create(communicator);
}

int ncclCommCount(void* /*communicator*/, int* ranks) {
  return answer(ranks, 1);
}

int ncclCommUserRank(void* /*communicator*/, int* rank) {
  return answer(rank, 0);
}

int ncclCommGetAsyncError(void* /*communicator*/, int* result) {
  return answer(result, kSuccess);
}

int ncclAllGather(const void* source, void* target, std::size_t count, unsigned type,
                  void* /*communicator*/, void* stream) {
  return copy(source, target, count, type, stream);
}

int ncclAllReduce(const void* source, void* target, std::size_t count, unsigned type,
                  int /*operation*/, void* /*communicator*/, void* stream) {
  return copy(source, target, count, type, stream);
}

int ncclReduceScatter(const void* source, void* target, std::size_t count, unsigned type,
                      int /*operation*/, void* /*communicator*/, void* stream) {
  return copy(source, target, count, type, stream);
}

int ncclBroadcast(const void* source, void* target, std::size_t count, unsigned type, int /*root*/,
                  void* /*communicator*/, void* stream) {
  return copy(source, target, count, type, stream);
}

int ncclReduce(const void* source, void* target, std::size_t count, unsigned type,
               int /*operation*/, int /*root*/, void* /*communicator*/, void* stream) {
  return copy(source, target, count, type, stream);
}

// These take a configuration too, as a last argument that can go unread.
[[gnu::alias("ncclCommInitRank")]] decltype(ncclCommInitRank) ncclCommInitRankConfig;
[[gnu::alias("ncclAllGather")]] decltype(ncclAllGather) ncclAllGatherConfig;
[[gnu::alias("ncclAllReduce")]] decltype(ncclAllReduce) ncclAllReduceConfig;
[[gnu::alias("ncclReduceScatter")]] decltype(ncclReduceScatter) ncclReduceScatterConfig;
[[gnu::alias("ncclBroadcast")]] decltype(ncclBroadcast) ncclBroadcastConfig;
[[gnu::alias("ncclReduce")]] decltype(ncclReduce) ncclReduceConfig;

}  // extern "C"
