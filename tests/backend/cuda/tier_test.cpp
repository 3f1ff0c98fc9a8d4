// Spill, pause and resume on a GPU.

#include "backend/cuda/fixture.hpp"
#include "support/varied_block.hpp"

namespace ullage::testing {
namespace {

class TiersOnCuda : public OnCuda {
 protected:
  TiersOnCuda() { stages = true; }

  static Pool spilling_pool(std::optional<std::uint64_t> budget = 16 * kMiB) {
    return Pool::create({.device = "cuda:0", .budget_bytes = budget, .spill = SpillOptions{}})
        .value();
  }

  /// Makes `attempt` with each of its driver calls failing in turn: first alone, and then with
  /// every later call of that function. Returns how many attempts failed.
  int fail_at_each_call(const std::function<bool()>& attempt,
                        const std::function<void(bool)>& afterwards) {
    int failures = 0;
    for (const std::string_view function :
         {"cuMemAddressReserve", "cuMemCreate", "cuMemMap", "cuMemSetAccess", "cuMemUnmap",
          "cuMemRelease", "cuMemcpyHtoDAsync", "cuMemcpyDtoHAsync", "cuMemHostAlloc",
          "cuCtxSynchronize", "cuStreamSynchronize", "cuEventRecord", "cuEventSynchronize"}) {
      for (const int count : {1, 1000}) {
        int failed_calls = 1;
        for (int skip = 0; failed_calls > 0; ++skip) {
          SCOPED_TRACE(std::string(function) + ", call " + std::to_string(skip));
          const std::uint64_t before = cuda_double::calls(function);
          cuda_double::fail(function, CUDA_ERROR_OUT_OF_MEMORY, skip, count);
          const bool worked = attempt();
          const auto calls = static_cast<int>(cuda_double::calls(function) - before);
          cuda_double::fail(function, CUDA_ERROR_OUT_OF_MEMORY, 0, 0);
          failed_calls = std::clamp(calls - skip, 0, count);
          refused_releases += function == "cuMemRelease" ? failed_calls : 0;
          failures += worked ? 0 : 1;
          afterwards(worked);
        }
      }
    }
    return failures;
  }
};

TEST_F(TiersOnCuda, SpillIsTheHostsMemoryAtAddressesThatKernelsCanUse) {
  use();
  const Pool pool = spilling_pool();
  const VariedBlock fits(pool, 12 * kMiB, 1);
  const VariedBlock spilled(pool, 10 * kMiB, 2);
  EXPECT_EQ(cuda_double::last_created_properties().location.type, CU_MEM_LOCATION_TYPE_HOST_NUMA);
  launch(spilled.block, {});
  EXPECT_TRUE(fits.is_intact() && spilled.is_intact());
  EXPECT_LE(cuda_double::peak_bytes_in_use(0), 16 * kMiB);
  EXPECT_EQ(pool.statistics().spilled_bytes, 10 * kMiB);

  const std::uint64_t pinned = cuda_double::pinned_bytes();
  fits.free();
  spilled.free();
  EXPECT_THAT(pool.allocate(10 * kMiB), Succeeds());
  EXPECT_EQ(pool.statistics().spilled_bytes, 0U);
  pool.trim();
  EXPECT_LE(cuda_double::pinned_bytes(), pinned - 10 * kMiB);
}

TEST_F(TiersOnCuda, SpillIsManagedMemoryWhereTheDriverHasNoHostPages) {
  cuda_double::configure("host_pages=0");
  const Pool pool = spilling_pool();
  const VariedBlock spilled(pool, 20 * kMiB);
  EXPECT_EQ(cuda_double::calls("cuMemAllocManaged"), 1U);
  EXPECT_TRUE(spilled.is_intact());
}

TEST_F(TiersOnCuda, SpillIsRefusedWithoutHostPagesOrManagedMemory) {
  cuda_double::configure("host_pages=0,managed=0");
  EXPECT_THAT(Pool::create({.device = "cuda:0", .spill = SpillOptions{}}),
              FailsWith(ErrorCode::unavailable, "cuda:0 cannot spill: its driver can neither"));
}

TEST_F(TiersOnCuda, SpillIsAFileOnUnifiedMemory) {
  cuda_double::configure("integrated=1,pageable_access=1");
  const Pool pool = spilling_pool();
  ::testing::internal::CaptureStderr();
  const Block block = pool.allocate(20 * kMiB).value();
  EXPECT_THAT(::testing::internal::GetCapturedStderr(), HasSubstr("spills to a file in"));
  std::memset(block.data(), 1, block.size());
  EXPECT_EQ(cuda_double::bytes_in_use(0) + cuda_double::pinned_bytes(), 0U);
}

TEST_F(TiersOnCuda, SpillWithNoBudgetLeavesRoomBesideOtherProcesses) {
  cuda_double::configure("total_bytes=1GiB,other_process_bytes=600MiB");
  const Pool pool = spilling_pool(std::nullopt);
  for (int block = 0; block < 10; ++block) {
    ASSERT_THAT(pool.allocate(20 * kMiB), Succeeds());
  }
  // Beside the context 168 MiB is free, and 64 of that is left for libraries.
  EXPECT_EQ(pool.statistics().spilled_bytes, 100 * kMiB);
}

TEST_F(TiersOnCuda, AFailureAtAnyCallOfASpillLosesNothing) {
  const Pool pool = spilling_pool();
  const VariedBlock fits(pool, 14 * kMiB, 1);
  const VariedBlock spilled(pool, 5 * kMiB, 2);
  const auto spill = [&] {
    const Result<Block> block = pool.allocate(6 * kMiB);
    const bool worked = block && pool.deallocate(*block);
    pool.trim();
    return worked;
  };
  const int failures = fail_at_each_call(spill, [&](bool /*worked*/) {
    EXPECT_TRUE(spill());
    EXPECT_THAT(pool.check_invariants(), Succeeds());
  });
  EXPECT_GT(failures, 0);
  EXPECT_TRUE(fits.is_intact() && spilled.is_intact());
}

TEST_F(TiersOnCuda, APauseWaitsForQueuedWorkAndGivesTheDeviceBack) {
  use();
  const Pool pool = make_pool();
  const AnyStream stream = raw_stream();
  const VariedBlock cache = tagged_block("kv", pool, 10 * kMiB);
  ASSERT_THAT(pool.fill(cache.block, std::byte{9}, *stream), Succeeds());
  launch(cache.block, *stream);

  EXPECT_EQ(pause("kv").value(), 10 * kMiB);
  EXPECT_EQ(cuda_double::bytes_in_use(0), 0U);
  ASSERT_THAT(resume("kv"), Succeeds());
  launch(cache.block, *stream);
  EXPECT_TRUE(holds(pool, cache.block, 9, *stream));
}

TEST_F(TiersOnCuda, ARivalThatTakesTheMemoryCostsOnlyARetry) {
  const Pool pool = make_pool();
  const VariedBlock small = tagged_block("kv", pool, 1000, 1);
  const VariedBlock large = tagged_block("kv", pool, 10 * kMiB, 2);
  ASSERT_THAT(pause("kv"), Succeeds());

  // The other process leaves room for only the first few pages.
  cuda_double::configure("other_process_bytes=7930MiB");
  EXPECT_THAT(resume("kv"), FailsWith(ErrorCode::out_of_memory, "cannot resume 'kv' on cuda:0"));
  EXPECT_EQ(cuda_double::bytes_in_use(0), 0U);
  cuda_double::configure("other_process_bytes=0");
  ASSERT_THAT(resume("kv"), Succeeds());
  EXPECT_TRUE(small.is_intact() && large.is_intact());
}

TEST_F(TiersOnCuda, AFailureAtAnyCallOfAPauseLosesNothing) {
  const Pool pool = make_pool();
  const VariedBlock small = tagged_block("kv", pool, 1000, 1);
  const VariedBlock large = tagged_block("kv", pool, 5 * kMiB, 2);
  const int failures = fail_at_each_call([] { return pause("kv").ok(); },
                                         [&](bool worked) {
                                           EXPECT_EQ(pool.statistics().paused_bytes > 0, worked);
                                           EXPECT_THAT(resume("kv"), Succeeds());
                                           EXPECT_TRUE(small.is_intact() && large.is_intact());
                                         });
  EXPECT_GT(failures, 3);
}

TEST_F(TiersOnCuda, AFailureAtAnyCallOfAResumeLosesNothing) {
  const Pool pool = make_pool();
  const VariedBlock small = tagged_block("kv", pool, 1000, 1);
  const VariedBlock large = tagged_block("kv", pool, 5 * kMiB, 2);
  ASSERT_THAT(pause("kv"), Succeeds());
  const auto retry = [&](bool worked) {
    EXPECT_EQ(pool.statistics().paused_bytes, worked ? 0 : 5 * kMiB + 1000);
    EXPECT_THAT(resume("kv"), Succeeds());
    EXPECT_TRUE(small.is_intact() && large.is_intact());
    EXPECT_THAT(pause("kv"), Succeeds());
  };
  EXPECT_GT(fail_at_each_call([] { return resume("kv").ok(); }, retry), 10);
}

TEST_F(TiersOnCuda, SlabsCannotPause) {
  const Pool pool = make_pool(64 * kMiB, /*pages=*/false);
  const VariedBlock cache = tagged_block("kv", pool, kMiB);
  EXPECT_THAT(pause("kv"), FailsWith(ErrorCode::unavailable, "has no virtual memory"));
  EXPECT_TRUE(cache.is_intact());
}

}  // namespace
}  // namespace ullage::testing
