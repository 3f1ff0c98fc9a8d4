#include <thread>

#include "backend/cuda/fixture.hpp"
#include "support/child_process.hpp"

namespace ullage::testing {
namespace {

TEST_F(OnCuda, AWarmPoolCallsNoDriverOnTheDefaultOrAHeldStream) {
  use();
  const Pool pool = make_pool();
  const AnyStream callers = raw_stream();
  const HeldStream held = gpu().hold_stream(*callers).value();
  const HeldStream created = gpu().create_stream().value();
  const auto step = [&] {
    for (const Stream stream : {Stream{}, Stream(held), Stream(created)}) {
      use_briefly(pool, 1000, stream);
      use_briefly(pool, 5 * kMiB, stream);
    }
  };
  step();
  step();
  const std::uint64_t calls = cuda_double::calls();
  step();
  EXPECT_EQ(cuda_double::calls(), calls);
}

TEST_F(OnCuda, TheCallersOwnStreamReusesItsMemoryWithoutWaiting) {
  use();
  const Pool pool = make_pool();
  const AnyStream stream = raw_stream();
  EXPECT_EQ(use_briefly(pool, 40 * kMiB, *stream), use_briefly(pool, 40 * kMiB, *stream));
  EXPECT_EQ(cuda_double::pending_work(native(*stream)), 2U);
}

TEST_F(OnCuda, ShortLivedStreamsPassTheirMemoryOnThoughThereIsRoom) {
  use();
  for (const bool pages : {true, false}) {
    const Pool pool = make_pool(std::nullopt, pages);
    for (int count = 0; count < 20; ++count) {
      const AnyStream stream = raw_stream();
      ASSERT_THAT(pool.allocate(256, *stream), Succeeds());
      use_briefly(pool, 96 * kMiB, *stream);
      ASSERT_THAT(gpu().synchronize(*stream), Succeeds());
    }
    EXPECT_EQ(pool.statistics().resident_peak_bytes, (96 + 20 * 2) * kMiB);
  }
}

TEST_F(OnCuda, StreamsThatTakeTurnsSoonStopTakingEachOthersMemory) {
  for (const bool pages : {true, false}) {
    const Pool pool = make_pool(std::nullopt, pages);
    const std::array streams = {gpu().create_stream().value(), gpu().create_stream().value()};
    std::uint64_t calls = 0;
    for (int step = 0; step < 4; ++step) {
      calls = cuda_double::calls();
      for (const Stream stream : streams) {
        ASSERT_THAT(pool.deallocate(pool.allocate(32 * kMiB, stream).value(), stream), Succeeds());
      }
      if (step == 0) {
        EXPECT_EQ(pool.statistics().resident_peak_bytes, 32 * kMiB);
      }
    }
    EXPECT_EQ(cuda_double::calls(), calls);
  }
}

TEST_F(OnCuda, ARecordedStreamStillCountsAfterAHoldOnItHasEnded) {
  use();
  const Pool pool = make_pool();
  const AnyStream reader = raw_stream();
  const Block block = pool.allocate(40 * kMiB).value();
  ASSERT_THAT(pool.record_stream(block, *reader), Succeeds());
  ASSERT_THAT(gpu().hold_stream(*reader), Succeeds());
  launch(block, *reader);
  ASSERT_THAT(pool.deallocate(block), Succeeds());
  use_briefly(pool, 40 * kMiB, {});
}

TEST_F(OnCuda, ARecycledHandleIsNotTakenForTheOldStream) {
  use();
  const Pool pool = make_pool();
  for (const bool is_held : {false, true}) {
    AnyStream stream = is_held ? held_stream(gpu()) : raw_stream();
    const Stream old = *stream;
    use_briefly(pool, 40 * kMiB, old);
    stream = nullptr;
    stream = raw_stream();
    ASSERT_EQ(*stream, old);
    use_briefly(pool, 40 * kMiB, *stream);
  }
  EXPECT_EQ(cuda_double::calls("cuCtxSynchronize"), 0U);
}

TEST_F(OnCuda, ThePerThreadStreamIsAnotherOnEachThread) {
  const Pool pool = make_pool();
  const Stream per_thread{CU_STREAM_PER_THREAD};
  const auto work = [&] {
    use();
    use_briefly(pool, 40 * kMiB, per_thread);
  };
  std::jthread(work).join();
  work();
  EXPECT_THAT(gpu().hold_stream(per_thread), FailsWith(ErrorCode::invalid_argument, "per-thread"));

  // The thread that frees the block cannot name the stream that was recorded.
  const Block block = pool.allocate(40 * kMiB, per_thread).value();
  launch(block, per_thread);
  ASSERT_THAT(pool.record_stream(block, per_thread), Succeeds());
  std::jthread([&] {
    EXPECT_THAT(pool.deallocate(block, per_thread), Succeeds());
    work();
  }).join();
}

TEST_F(OnCuda, CallsLeaveTheThreadsOwnContextCurrent) {
  use(1);
  const Pool pool = make_pool();
  ASSERT_THAT(pool.fill(pool.allocate(kMiB).value(), {}), Succeeds());
  CUcontext current = nullptr;
  ASSERT_CUDA(cuCtxGetCurrent(&current));
  EXPECT_EQ(current, gpu(1).native_context().value());
}

TEST_F(OnCuda, AnotherDevicesStreamIsRefusedAndTheBlockKept) {
  const Pool pool = make_pool();
  const HeldStream theirs = gpu(1).create_stream().value();
  const Block block = pool.allocate(100).value();
  const auto refused = FailsWith(ErrorCode::invalid_argument, "belongs to another device");
  EXPECT_THAT(pool.allocate(100, theirs), refused);
  EXPECT_THAT(pool.fill(block, {}, theirs), refused);
  EXPECT_THAT(pool.record_stream(block, theirs), refused);
  EXPECT_THAT(pool.deallocate(block, theirs), refused);
  EXPECT_THAT(pool.deallocate(block), Succeeds());
}

TEST_F(OnCuda, APoolWaitsOnlyForTheStreamsThatItMust) {
  use();
  const Pool pool = make_pool();
  const std::array streams = {raw_stream(), raw_stream(), raw_stream()};
  const Block kept = pool.allocate(2 * kMiB, *streams[1]).value();
  const Block also_kept = pool.allocate(2 * kMiB, *streams[0]).value();
  use_briefly(pool, 40 * kMiB, *streams[1]);
  for (int count = 0; count < 30; ++count) {
    launch(also_kept, *streams[0]);
  }
  use_briefly(pool, 10 * kMiB, *streams[0]);
  use_briefly(pool, 40 * kMiB, *streams[2]);
  EXPECT_GT(cuda_double::pending_work(native(*streams[0])), 0U);
  EXPECT_THAT(pool.deallocate(kept, *streams[1]), Succeeds());
}

TEST_F(OnCuda, AFreeThatWaitsIsReportedAsPending) {
  const Pool pool = make_pool();
  const HeldStream stream = gpu().create_stream().value();
  const Block block = pool.allocate(6 * kMiB).value();
  ASSERT_THAT(pool.deallocate(block, stream), Succeeds());
  const Statistics figures = pool.statistics();
  EXPECT_EQ(figures.pending_bytes, 6 * kMiB);
  EXPECT_EQ(figures.live_bytes + figures.idle_bytes + figures.stranded_bytes, 0U);
  EXPECT_EQ(pool.allocate(6 * kMiB).value().data(), block.data());
}

class TortureOnCuda : public OnCuda, public ::testing::WithParamInterface<bool> {};

TEST_P(TortureOnCuda, AMillionOperationsWithFailuresBreakNoRuleAndLeakNothing) {
  use();
  constexpr std::uint64_t kBudget = 64 * kMiB;
  const Pool pool = make_pool(kBudget, GetParam());
  const auto make_stream = [](std::size_t slot) {
    if (slot == 0) {
      return std::make_shared<const Stream>();
    }
    return slot == 1 ? held_stream(gpu()) : raw_stream(slot == 2 ? CU_STREAM_NON_BLOCKING : 0);
  };
  StreamTorture torture(
      pool, {.largest_block = 20 * kMiB, .make_stream = make_stream, .write = write_ends(pool)}, 2);

  for (const char* function : {"cuMemAddressReserve", "cuMemCreate", "cuMemMap", "cuMemSetAccess",
                               "cuMemAlloc", "cuEventCreate", "cuEventRecord"}) {
    cuda_double::fail_randomly(function, CUDA_ERROR_OUT_OF_MEMORY, 0.02);
  }
  const std::uint64_t operations = kIsSanitized ? 30'000 : 1'000'000;
  const StreamTorture::Counts counts = torture.run(operations);

  EXPECT_GT(counts.verified, operations / 3);
  EXPECT_GT(counts.refused, operations / 1000);
  EXPECT_GT(counts.streams_destroyed, operations / 1000);
  EXPECT_LE(cuda_double::peak_bytes_in_use(0), kBudget);
  pool.trim();
  EXPECT_EQ(cuda_double::bytes_in_use(0), 0U);
}

INSTANTIATE_TEST_SUITE_P(, TortureOnCuda, ::testing::Bool(),
                         [](const auto& pages) { return pages.param ? "pages" : "slabs"; });

TEST_F(OnCuda, PagesOfTwoSizesSurviveRandomWork) {
  use();
  constexpr std::uint64_t kBudget = 4 * kGiB + 2 * kMiB;
  const Pool pool = make_pool(kBudget);
  ASSERT_THAT(pool.allocate(kBudget - 200 * kMiB), Succeeds());
  const auto make_stream = [](std::size_t) { return held_stream(gpu()); };
  StreamTorture torture(
      pool, {.largest_block = 70 * kMiB, .make_stream = make_stream, .write = write_ends(pool)}, 3);
  cuda_double::fail_randomly("cuMemMap", CUDA_ERROR_OUT_OF_MEMORY, 0.01);
  EXPECT_GT(torture.run(20'000).refused, 0U);
  EXPECT_LE(cuda_double::peak_bytes_in_use(0), kBudget);
  EXPECT_EQ(cuda_double::bytes_in_use(0), pool.statistics().resident_bytes);
}

}  // namespace
}  // namespace ullage::testing
