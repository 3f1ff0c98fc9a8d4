#include <ullage/timer.hpp>

#include "backend/metal/fixture.hpp"

namespace ullage::testing {
namespace {

class MetalFault : public OnMetal {
 protected:
  /// Makes every kind of call, and stops at the first that fails.
  static Status use_everything() {
    const Pool pool = make_pool();
    const Result<HeldStream> stream = gpu().create_stream();
    const Result<Block> block = stream ? pool.allocate(100, *stream) : stream.error();
    const Result<DeviceTimer> timer = block ? DeviceTimer::start(gpu(), *stream) : block.error();
    if (!timer) {
      return timer.error();
    }
    const std::vector<std::byte> bytes = varied_bytes(50);
    std::vector<std::byte> seen(bytes.size());
    Status status = pool.upload(bytes, {*block, 1, 50}, *stream);
    status = status ? pool.download({*block, 1, 50}, seen, *stream) : status;
    status = status ? gpu().synchronize(*stream) : status;
    EXPECT_TRUE(!status || seen == bytes);
    return status;
  }

  /// Fails each call of a selector in turn, by `plan(skip, count)`.
  static void sweep(const char* selector, const std::function<void(int, int)>& plan) {
    ASSERT_THAT(gpu().native_context(), Succeeds());
    const std::uint64_t before = metal_double::calls(selector);
    ASSERT_THAT(use_everything(), Succeeds());
    const auto calls = static_cast<int>(metal_double::calls(selector) - before);
    const std::vector<std::string> of_the_context = metal_double::leaks();

    int failures = 0;
    for (int skip = 0; skip < calls; ++skip) {
      plan(skip, 1);
      failures += use_everything() ? 0 : 1;
      plan(0, 0);
      // The failure of work that nobody waited for is given once.
      static_cast<void>(gpu().synchronize());
      ASSERT_THAT(use_everything(), Succeeds()) << selector << ' ' << skip;
      ASSERT_EQ(metal_double::leaks(), of_the_context) << selector << ' ' << skip;
      ASSERT_EQ(metal_double::bytes_in_use(), 0U) << selector << ' ' << skip;
    }
    EXPECT_GT(failures, 0) << selector;
  }
};

TEST_F(MetalFault, AnyNilIsAnErrorThatLeaksNothing) {
  for (const char* selector : {"newBufferWithLength:options:", "newCommandQueue", "newSharedEvent",
                               "commandBuffer", "blitCommandEncoder"}) {
    sweep(selector, [&](int skip, int count) { metal_double::give_nil(selector, skip, count); });
  }
}

TEST_F(MetalFault, AnyFailedCommandBufferIsAnErrorThatLeaksNothing) {
  sweep("commit",
        [](int skip, int count) { metal_double::fail_commands(kMetalOutOfMemory, skip, count); });
}

TEST_F(MetalFault, ADeviceThatCouldNotOpenLeaksNothingAndOpensLater) {
  metal_double::give_nil("newSharedEvent", 2);
  EXPECT_THAT(gpu().native_context(), FailsWith(ErrorCode::system, "newSharedEvent gave nil"));
  EXPECT_THAT(metal_double::leaks(), ::testing::IsEmpty());
  EXPECT_THAT(use_everything(), Succeeds());
}

TEST_F(MetalFault, FailedWorkIsReportedOnceByItsKind) {
  const Pool pool = make_pool();
  const Block block = pool.allocate(kKiB).value();
  for (const auto& [code, kind] :
       {std::pair{8, ErrorCode::out_of_memory}, std::pair{11, ErrorCode::device_lost},
        std::pair{3, ErrorCode::system}}) {
    metal_double::fail_commands(code);
    ASSERT_THAT(pool.fill(block, {}), Succeeds());
    const Status status = gpu().synchronize();
    ASSERT_THAT(status, FailsWith(kind, "queued work failed"));
    EXPECT_EQ(status.error().driver_code(), code);
    EXPECT_THAT(gpu().synchronize(), Succeeds());
  }
}

TEST_F(MetalFault, AnEventThatFailedToSignalLeavesNoStreamWaiting) {
  metal_double::configure("deadlock_ms=100");
  const HeldStream first = gpu().create_stream().value();
  const HeldStream second = gpu().create_stream().value();
  metal_double::fail_commands(kMetalOutOfMemory);
  const Event event = gpu().record(first).value();
  ASSERT_THAT(gpu().wait(second, event), Succeeds());
  EXPECT_THAT(gpu().synchronize(second), Succeeds());
  EXPECT_THAT(event.wait(), FailsWith(ErrorCode::out_of_memory, "Insufficient Memory"));
}

TEST_F(MetalFault, AWaitForTheWholeDeviceReportsFailedWorkOnce) {
  const Pool pool = make_pool();
  const Block block = pool.allocate(kKiB).value();
  metal_double::fail_commands(kMetalOutOfMemory);
  ASSERT_THAT(pool.fill(block, std::byte{1}), Succeeds());
  EXPECT_THAT(synchronize_gpus(), FailsWith(ErrorCode::out_of_memory, ""));
  EXPECT_THAT(synchronize_gpus(), Succeeds());
}

TEST_F(MetalFault, PoolsWithNoBudgetShareOneWorkingSet) {
  metal_double::configure("total_bytes=64MiB");
  const Pool first = make_pool();
  ASSERT_THAT(first.allocate(40 * kMiB), Succeeds());
  EXPECT_THAT(make_pool(MemoryKind::managed).allocate(40 * kMiB),
              FailsWith(ErrorCode::out_of_memory, "already has 40.0 MiB of the 64.0 MiB"));
  EXPECT_THAT(make_pool(MemoryKind::managed, 40 * kMiB).allocate(40 * kMiB), Succeeds());
}

}  // namespace
}  // namespace ullage::testing
