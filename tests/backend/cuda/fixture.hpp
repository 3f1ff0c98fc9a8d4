#pragma once

#include <cuda.h>

#include <string>
#include <utility>
#include <vector>

#include "core/bytes.hpp"
#include "doubles/cuda/control.hpp"
#include "support/contents.hpp"
#include "support/matchers.hpp"
#include "support/stream_torture.hpp"

namespace ullage::testing {

using detail::kGiB;
using detail::kMiB;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

#define ASSERT_CUDA(call) ASSERT_EQ(call, CUDA_SUCCESS)

/// The library on the CUDA double. A test must break no rule and leave no memory behind.
class OnCuda : public ::testing::Test {
 protected:
  void SetUp() override {
    if (cuda_double::calls() > 0) {
      GTEST_SKIP() << "a process loads its driver once, so run these with ctest";
    }
  }

  void TearDown() override {
    EXPECT_THAT(cuda_double::take_violations(), IsEmpty());
    std::vector<std::string> leaks = cuda_double::leaks();
    // A device keeps some spare events, and its pinned memory for staging.
    EXPECT_LE(std::erase_if(leaks, [](const auto& leak) { return leak.starts_with("event"); }),
              512U);
    std::erase_if(leaks, [this](const auto& leak) { return stages && leak.starts_with("pinned"); });
    const auto handles =
        std::erase_if(leaks, [](const auto& leak) { return leak.starts_with("handle"); });
    EXPECT_TRUE(std::cmp_less_equal(handles, refused_releases) || loses_device)
        << handles << " handles";
    EXPECT_TRUE(leaks.empty() || loses_device) << leaks.front();
  }

  static Pool make_pool(std::optional<std::uint64_t> budget = 64 * kMiB, bool pages = true) {
    return Pool::create({.device = "cuda:0", .budget_bytes = budget, .virtual_memory = pages})
        .value();
  }

  static Device gpu(int index = 0) { return Device::open("cuda:" + std::to_string(index)).value(); }

  /// Makes the device's primary context current, as the runtime API would.
  static void use(int index = 0) {
    ASSERT_CUDA(cuCtxPushCurrent(static_cast<CUcontext>(gpu(index).native_context().value())));
  }

  static CUstream native(Stream stream) { return static_cast<CUstream>(stream.handle); }

  /// A stream that the library does not know to be alive.
  static AnyStream raw_stream(unsigned flags = CU_STREAM_NON_BLOCKING) {
    CUstream stream = nullptr;
    EXPECT_EQ(cuStreamCreate(&stream, flags), CUDA_SUCCESS);
    return {new Stream{stream}, [](const Stream* doomed) {
              cuStreamDestroy(native(*doomed));
              delete doomed;
            }};
  }

  static void launch(const Block& block, Stream stream) {
    const auto address = reinterpret_cast<CUdeviceptr>(block.data());
    ASSERT_CUDA(cuda_double::launch(native(stream), address, block.size()));
  }

  /// Allocates a block, queues a kernel on it and frees it. Returns its address.
  static void* use_briefly(const Pool& pool, std::size_t size, Stream stream) {
    const Block block = pool.allocate(size, stream).value();
    launch(block, stream);
    EXPECT_THAT(pool.deallocate(block, stream), Succeeds());
    return block.data();
  }

  /// A kernel over the whole block, and real bytes only in its ends, which keeps long runs quick.
  static auto write_ends(const Pool& pool) {
    return [pool](const Block& block, std::byte value, Stream stream) {
      constexpr std::size_t kEnd = StreamTorture::kEndBytes;
      launch(block, stream);
      const Status status = pool.fill({block, 0, kEnd}, value, stream);
      return status ? pool.fill({block, block.size() - kEnd, kEnd}, value, stream) : status;
    };
  }

  bool stages = false;
  bool loses_device = false;
  int refused_releases = 0;
};

}  // namespace ullage::testing
