#include <cstring>

#include "backend/cuda/fixture.hpp"

namespace ullage::testing {
namespace {

TEST_F(OnCuda, SlabsServeWhereVirtualMemoryIsAbsent) {
  cuda_double::configure("virtual_memory=0");
  const Pool pool = make_pool();
  EXPECT_FALSE(pool.has_virtual_memory());
  EXPECT_THAT(pool.allocate(kMiB), Succeeds());
}

TEST_F(OnCuda, SlabsServeWhereVirtualMemoryIsAdvertisedButFails) {
  cuda_double::configure("broken_virtual_memory=1");
  EXPECT_FALSE(make_pool().has_virtual_memory());
}

TEST_F(OnCuda, SlabsServeWhereVirtualMemoryLosesContents) {
  cuda_double::configure("corrupt_copies=1");
  EXPECT_FALSE(make_pool().has_virtual_memory());
}

TEST_F(OnCuda, PagesThatWorkOnlyWithoutRdmaAreStillUsed) {
  cuda_double::configure("broken_rdma=1");
  const Pool pool = make_pool();
  EXPECT_TRUE(pool.has_virtual_memory());
  EXPECT_THAT(pool.fill(pool.allocate(100).value(), {}), Succeeds());
  const Pool shareable = Pool::create({.device = "cuda:0", .kind = MemoryKind::shareable}).value();
  EXPECT_THAT(shareable.allocate(100), Succeeds());
}

TEST_F(OnCuda, APeerIsAdmittedToAWholeRunOfPagesInOneCall) {
  const Pool pool = make_pool(std::nullopt);
  const Block block = pool.allocate(100 * kMiB).value();
  const std::uint64_t grants = cuda_double::calls("cuMemSetAccess");
  ASSERT_THAT(pool.allow_access_from(gpu(1)), Succeeds());
  EXPECT_EQ(cuda_double::calls("cuMemSetAccess") - grants, 1U);
  use(1);
  launch(block, {});
}

/// With pages, and with slabs.
class RefusalOnCuda : public OnCuda, public ::testing::WithParamInterface<bool> {};
INSTANTIATE_TEST_SUITE_P(, RefusalOnCuda, ::testing::Bool());

TEST_P(RefusalOnCuda, WhatCannotFitIsRefusedWithoutFillingTheDevice) {
  const Pool pool = make_pool(std::nullopt, GetParam());
  ASSERT_THAT(pool.allocate(4 * kGiB), Succeeds());
  const std::uint64_t calls = cuda_double::calls();
  EXPECT_THAT(pool.allocate(5 * kGiB), FailsWith(ErrorCode::out_of_memory, "The driver refused"));
  EXPECT_LT(cuda_double::calls() - calls, 20U);
  EXPECT_EQ(cuda_double::peak_bytes_in_use(0), 4 * kGiB);
}

TEST_P(RefusalOnCuda, WhatFitsOnlyIfStrandedSpaceCouldGoIsRefusedWithoutFillingTheDevice) {
  const Pool pool = make_pool(std::nullopt, GetParam());
  ASSERT_THAT(pool.allocate(100), Succeeds());
  ASSERT_THAT(pool.allocate(4 * kGiB + 100), Succeeds());
  const std::uint64_t peak = cuda_double::peak_bytes_in_use(0);
  const std::uint64_t free = 8 * kGiB - 256 * kMiB - cuda_double::bytes_in_use(0);
  EXPECT_THAT(pool.allocate(free + 3 * kMiB), FailsWith(ErrorCode::out_of_memory, "refused"));
  EXPECT_EQ(cuda_double::peak_bytes_in_use(0), peak);
}

TEST_P(RefusalOnCuda, ADriverThatGivesMoreThanItCallsFreeIsBelieved) {
  cuda_double::configure("hidden_free_bytes=6GiB");
  EXPECT_THAT(make_pool(std::nullopt, GetParam()).allocate(5 * kGiB), Succeeds());
}

TEST_P(RefusalOnCuda, TheDriversFreeFigureIsNotAskedForOnUnifiedMemory) {
  cuda_double::configure("integrated=1");
  const Pool pool = make_pool(std::nullopt, GetParam());
  ASSERT_THAT(pool.allocate(100), Succeeds());
  const std::uint64_t questions = cuda_double::calls("cuMemGetInfo");
  EXPECT_THAT(pool.allocate(64 * kMiB), Succeeds());
  EXPECT_EQ(cuda_double::calls("cuMemGetInfo"), questions);
}

TEST_F(OnCuda, AFullDeviceDoesNotFailTheProbeForGood) {
  cuda_double::fail("cuMemCreate", CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_TRUE(make_pool().has_virtual_memory());
}

TEST_F(OnCuda, ACoarseGranularityIsObeyed) {
  cuda_double::configure("granularity=8MiB,recommended_granularity=8MiB");
  const Pool pool = make_pool();
  ASSERT_THAT(pool.fill(pool.allocate(100).value(), {}), Succeeds());
  EXPECT_EQ(cuda_double::bytes_in_use(0), 8 * kMiB);
}

TEST_F(OnCuda, LargeBlocksTakeLargePagesAndSmallOnesDoNot) {
  cuda_double::configure("total_bytes=40GiB");
  const Pool pool = make_pool(std::nullopt);
  const std::uint64_t creates = cuda_double::calls("cuMemCreate");
  const std::uint64_t grants = cuda_double::calls("cuMemSetAccess");
  ASSERT_THAT(pool.allocate(kGiB), Succeeds());
  EXPECT_EQ(cuda_double::calls("cuMemCreate") - creates, 64U);
  EXPECT_EQ(cuda_double::calls("cuMemSetAccess") - grants, 1U);
  ASSERT_THAT(pool.allocate(100), Succeeds());
  EXPECT_EQ(cuda_double::bytes_in_use(0), kGiB + 2 * kMiB);
}

TEST_F(OnCuda, APartlyUsedLargePageStaysAndIsReportedAsStranded) {
  cuda_double::configure("total_bytes=40GiB");
  const Pool pool = make_pool(std::nullopt);
  ASSERT_THAT(pool.deallocate(pool.allocate(64 * kMiB).value()), Succeeds());
  const Block kept = pool.allocate(3 * kMiB).value();
  ASSERT_THAT(pool.fill(kept, std::byte{1}), Succeeds());
  EXPECT_EQ(pool.statistics().stranded_bytes, 13 * kMiB);
  EXPECT_EQ(pool.trim(), 48 * kMiB);
  EXPECT_TRUE(holds(pool, kept, 1));
}

TEST_F(OnCuda, SmallPagesFillTheBudgetWhereLargeOnesWouldNot) {
  cuda_double::configure("total_bytes=40GiB");
  const Pool pool = make_pool(16 * kGiB + 6 * kMiB);
  EXPECT_THAT(pool.allocate(16 * kGiB + 6 * kMiB), Succeeds());
  EXPECT_EQ(cuda_double::peak_bytes_in_use(0), 16 * kGiB + 6 * kMiB);
}

TEST_F(OnCuda, AnEmptyPoolChoosesItsPagesByWhatOthersHaveLeft) {
  cuda_double::configure("total_bytes=40GiB");
  const Pool pool = make_pool(std::nullopt);
  const auto resident_for_a_block = [&] {
    const Block block = pool.allocate(3 * kMiB).value();
    const std::uint64_t resident = pool.statistics().resident_bytes;
    EXPECT_THAT(pool.deallocate(block), Succeeds());
    EXPECT_EQ(pool.trim(), resident);
    return resident;
  };
  EXPECT_EQ(resident_for_a_block(), 16 * kMiB);
  {
    const Pool rival = make_pool(std::nullopt);
    ASSERT_THAT(rival.allocate(20 * kGiB), Succeeds());
    EXPECT_EQ(resident_for_a_block(), 8 * kMiB);
  }
  EXPECT_EQ(resident_for_a_block(), 16 * kMiB);
}

TEST_F(OnCuda, UnderABudgetPagesShrinkAsBlocksMultiply) {
  cuda_double::configure("total_bytes=80GiB");
  const Pool pool = make_pool(64 * kGiB);
  const auto handles_for_a_gib = [&] {
    const std::uint64_t creates = cuda_double::calls("cuMemCreate");
    EXPECT_THAT(pool.allocate(kGiB), Succeeds());
    return cuda_double::calls("cuMemCreate") - creates;
  };
  EXPECT_EQ(handles_for_a_gib(), 64U);
  for (int count = 0; count < 1024; ++count) {
    ASSERT_THAT(pool.allocate(2 * kMiB), Succeeds());
  }
  EXPECT_EQ(handles_for_a_gib(), 512U);
}

TEST_F(OnCuda, ARunOfPagesIsUnmappedInOneCall) {
  const Pool pool = make_pool();
  ASSERT_THAT(pool.deallocate(pool.allocate(32 * kMiB).value()), Succeeds());
  const std::uint64_t unmaps = cuda_double::calls("cuMemUnmap");
  EXPECT_EQ(pool.trim(), 32 * kMiB);
  EXPECT_EQ(cuda_double::calls("cuMemUnmap") - unmaps, 1U);
}

TEST_F(OnCuda, StreamsThatTakeTurnsInAFullPoolMoveNoPages) {
  const Pool pool = make_pool();
  const std::array streams{gpu().create_stream().value(), gpu().create_stream().value()};
  const auto take_turns = [&] {
    for (const HeldStream& stream : streams) {
      ASSERT_THAT(pool.deallocate(pool.allocate(48 * kMiB, stream).value(), stream), Succeeds());
    }
  };
  take_turns();
  const std::uint64_t maps = cuda_double::calls("cuMemMap");
  take_turns();
  EXPECT_EQ(cuda_double::calls("cuMemMap"), maps);
}

TEST_F(OnCuda, HandlesAreRecycledWhenPagesMove) {
  const Pool pool = make_pool();
  std::vector<Block> blocks(16);
  std::generate(blocks.begin(), blocks.end(), [&] { return pool.allocate(4 * kMiB).value(); });
  for (std::size_t index = 0; index < blocks.size(); index += 2) {
    ASSERT_THAT(pool.deallocate(blocks[index]), Succeeds());
  }
  const std::uint64_t creates = cuda_double::calls("cuMemCreate");
  ASSERT_THAT(pool.allocate(32 * kMiB), Succeeds());
  EXPECT_EQ(cuda_double::calls("cuMemCreate"), creates);
  EXPECT_EQ(cuda_double::peak_bytes_in_use(0), 64 * kMiB);
}

TEST_F(OnCuda, WithNoBudgetTheDeviceIsTheLimit) {
  cuda_double::configure("total_bytes=1GiB,context_bytes=256MiB,other_process_bytes=256MiB");
  for (const bool pages : {true, false}) {
    const Pool pool = make_pool(std::nullopt, pages);
    ASSERT_THAT(pool.deallocate(pool.allocate(300 * kMiB).value()), Succeeds());
    const HeldStream stream = gpu().create_stream().value();
    ASSERT_THAT(pool.allocate(512 * kMiB, stream), Succeeds());

    const Result<Block> refused = pool.allocate(4 * kMiB);
    EXPECT_THAT(refused, FailsWith(ErrorCode::out_of_memory, "The driver refused the memory"));
    EXPECT_EQ(refused.error().driver_code(), CUDA_ERROR_OUT_OF_MEMORY);
    EXPECT_THAT(pool.allocate(2 * kGiB), FailsWith(ErrorCode::out_of_memory, "has only 1.00 GiB"));
    EXPECT_THAT(pool.allocate(SIZE_MAX / 2), FailsWith(ErrorCode::out_of_memory, "asked for"));
    EXPECT_EQ(cuda_double::bytes_in_use(0), 512 * kMiB);
  }
}

TEST_F(OnCuda, FailingEachStepOfGrowthRollsItBack) {
  for (const char* function :
       {"cuMemAddressReserve", "cuMemCreate", "cuMemMap", "cuMemSetAccess"}) {
    for (const MemoryKind kind : {MemoryKind::device, MemoryKind::shareable}) {
      const Pool pool = Pool::create({.device = "cuda:0", .kind = kind}).value();
      const bool is_repeated = kind == MemoryKind::device && std::strlen(function) < 12;
      cuda_double::fail(function, CUDA_ERROR_OUT_OF_MEMORY, is_repeated ? 2 : 0, 1000);
      EXPECT_THAT(pool.allocate(100 * kMiB), FailsWith(ErrorCode::out_of_memory, function));
      EXPECT_EQ(cuda_double::bytes_in_use(0), 0U) << function;

      cuda_double::fail(function, CUDA_ERROR_OUT_OF_MEMORY, 0, 0);
      EXPECT_THAT(pool.fill(pool.allocate(100 * kMiB).value(), {}), Succeeds());
    }
  }
}

TEST_F(OnCuda, AnUnmapThatFailsHalfWayLosesNothingForGood) {
  const Pool pool = make_pool();
  ASSERT_THAT(pool.deallocate(pool.allocate(8 * kMiB).value()), Succeeds());
  cuda_double::fail("cuMemUnmap", CUDA_ERROR_UNKNOWN, 2);
  pool.trim();
  const Block block = pool.allocate(8 * kMiB).value();
  ASSERT_THAT(pool.fill(block, std::byte{1}), Succeeds());
  ASSERT_THAT(pool.deallocate(block), Succeeds());
  pool.trim();
  EXPECT_EQ(cuda_double::bytes_in_use(0), 0U);
}

TEST_F(OnCuda, OnlyAShortageIsRetriedOrCalledOne) {
  int reclaims = 0;
  const Pool pool =
      Pool::create({.device = "cuda:0", .reclaim = [&](std::size_t) { return ++reclaims < 0; }})
          .value();
  const std::uint64_t creates = cuda_double::calls("cuMemCreate");
  cuda_double::fail("cuMemCreate", CUDA_ERROR_NOT_PERMITTED);
  EXPECT_THAT(pool.allocate(1), FailsWith(ErrorCode::system, "on cuda:0: cuMemCreate failed"));
  EXPECT_EQ(cuda_double::calls("cuMemCreate") - creates, 1U);
  EXPECT_EQ(reclaims, 0);
  EXPECT_EQ(pool.statistics().refusals, 0U);
}

TEST_F(OnCuda, PeersGetAccessToPresentAndFutureBlocksAndThePoolOutlastsTheirWork) {
  use(1);
  const HeldStream theirs = gpu(1).create_stream().value();
  for (const PoolOptions& options : {PoolOptions{.device = "cuda:0"},
                                     {.device = "cuda:0", .kind = MemoryKind::shareable},
                                     {.device = "cuda:0", .virtual_memory = false}}) {
    const Pool pool = Pool::create(options).value();
    const Block before = pool.allocate(40 * kMiB).value();
    ASSERT_THAT(pool.allow_access_from(gpu(1)), Succeeds());
    ASSERT_THAT(pool.allow_access_from(gpu(1)), Succeeds());
    launch(before, theirs);
    launch(pool.allocate(40 * kMiB).value(), theirs);
  }
}

TEST_F(OnCuda, DevicesCopyToEachOtherWithoutPeerAccess) {
  cuda_double::configure("peer_access=0");
  const Pool first = make_pool();
  const Pool second = Pool::create({.device = "cuda:1"}).value();
  EXPECT_THAT(first.allow_access_from(gpu(1)), FailsWith(ErrorCode::unavailable, "no peer access"));
  EXPECT_THAT(first.allow_access_from(Device::open("host").value()),
              FailsWith(ErrorCode::unavailable, "not a CUDA device"));

  const std::vector<std::byte> bytes = varied_bytes(3 * kMiB);
  const Block from = first.allocate(bytes.size()).value();
  const Block to = second.allocate(bytes.size()).value();
  ASSERT_THAT(first.upload(bytes, from), Succeeds());
  ASSERT_THAT(gpu(1).wait({}, gpu(0).record({}).value()), Succeeds());
  ASSERT_THAT(second.copy_from(first, from, to), Succeeds());
  ASSERT_THAT(first.deallocate(from), Succeeds());
  ASSERT_THAT(first.fill(first.allocate(64 * kMiB).value(), {}), Succeeds());
  EXPECT_TRUE(holds(second, to, bytes));
  EXPECT_EQ(cuda_double::calls("cuMemcpyPeerAsync"), 1U);
}

TEST_F(OnCuda, ManagedMemoryIsSharedWithTheHostAndReusedOnlyAfterItsWork) {
  const Pool pool = Pool::create({.device = "cuda:0", .kind = MemoryKind::managed}).value();
  const Block first = pool.allocate(2 * kMiB).value();
  ASSERT_THAT(pool.fill(first, std::byte{1}), Succeeds());
  ASSERT_THAT(pool.deallocate(first), Succeeds());

  const Block second = pool.allocate(2 * kMiB).value();
  std::memset(second.data(), 2, second.size());
  EXPECT_TRUE(holds(pool, second, 2));
}

TEST_F(OnCuda, KindsThatTheDeviceLacksAreRefused) {
  cuda_double::configure("managed=0,posix_fd=0");
  EXPECT_THAT(Pool::create({.device = "cuda:0", .kind = MemoryKind::managed}),
              FailsWith(ErrorCode::unavailable, "no managed memory"));
  EXPECT_THAT(Pool::create({.device = "cuda:0", .kind = MemoryKind::shareable}),
              FailsWith(ErrorCode::unavailable, "cannot export"));
  const Pool pool = make_pool();
  EXPECT_THAT(pool.share(pool.allocate(1).value()),
              FailsWith(ErrorCode::invalid_argument, "not 'shareable'"));
}

TEST_F(OnCuda, ShareableMemoryIsWhatNcclNeedsEvenWhereFabricIsNotPermitted) {
  cuda_double::configure("fabric=1,recommended_granularity=4MiB");
  const Pool pool = Pool::create({.device = "cuda:0", .kind = MemoryKind::shareable}).value();
  ASSERT_THAT(pool.allocate(1000), Succeeds());
  const CUmemAllocationProp properties = cuda_double::last_created_properties();
  EXPECT_EQ(properties.requestedHandleTypes, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
  EXPECT_EQ(properties.allocFlags.gpuDirectRDMACapable, 1);
  EXPECT_EQ(cuda_double::bytes_in_use(0), 4 * kMiB);
}

}  // namespace
}  // namespace ullage::testing
