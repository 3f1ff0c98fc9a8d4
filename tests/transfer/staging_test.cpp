#include "backend/cuda/fixture.hpp"

namespace ullage::testing {
namespace {

TEST_F(OnCuda, LargePageableCopiesGoThroughABoundedRingOfPinnedMemory) {
  use();
  stages = true;
  const Pool pool = make_pool();
  const std::vector<std::byte> bytes = varied_bytes(21 * kMiB);
  const Block block = pool.allocate(bytes.size()).value();
  const std::uint64_t uploads = cuda_double::calls("cuMemcpyHtoDAsync");
  const std::uint64_t downloads = cuda_double::calls("cuMemcpyDtoHAsync");
  for (int round = 0; round < 5; ++round) {
    ASSERT_THAT(pool.upload(bytes, block), Succeeds());
  }
  EXPECT_GT(cuda_double::pending_work(nullptr), 0U);
  EXPECT_TRUE(holds(pool, block, bytes));
  EXPECT_EQ(cuda_double::calls("cuMemcpyHtoDAsync") - uploads, 5 * 11U);
  EXPECT_EQ(cuda_double::calls("cuMemcpyDtoHAsync") - downloads, 11U);
  EXPECT_LE(cuda_double::pinned_bytes(), 12 * kMiB);
}

TEST_F(OnCuda, NoCopyIsStagedFromPinnedMemoryOrWhenPinningFails) {
  const Pool pool = make_pool();
  const Pool pinned = Pool::create({.device = "cuda:0", .kind = MemoryKind::pinned}).value();
  const Block block = pool.allocate(20 * kMiB).value();
  const std::uint64_t uploads = cuda_double::calls("cuMemcpyHtoDAsync");
  ASSERT_THAT(pool.copy_from(pinned, pinned.allocate(20 * kMiB).value(), block), Succeeds());
  EXPECT_EQ(cuda_double::calls("cuMemcpyHtoDAsync") - uploads, 1U);

  cuda_double::fail("cuMemHostAlloc", CUDA_ERROR_OUT_OF_MEMORY, 0, 1000);
  const std::vector<std::byte> bytes = varied_bytes(block.size());
  ASSERT_THAT(pool.upload(bytes, block), Succeeds());
  EXPECT_TRUE(holds(pool, block, bytes));
  EXPECT_THAT(pinned.allocate(kMiB), FailsWith(ErrorCode::out_of_memory, "on cuda:0 (pinned)"));
}

}  // namespace
}  // namespace ullage::testing
