// The library, on a ROCm that has each of the known faults of virtual memory.

#include "backend/hip/rocm.hpp"
#include "core/bytes.hpp"
#include "support/contents.hpp"
#include "support/matchers.hpp"
#include "support/stream_torture.hpp"

namespace ullage::testing {
namespace {

using detail::kMiB;

struct Fault {
  const char* name;
  bool keeps_virtual_memory;  ///< Whether it is avoided. If not, the probe must catch it.
  std::uint64_t lost_to_probe = 0;

  friend std::ostream& operator<<(std::ostream& out, const Fault& fault) {
    return out << fault.name;
  }
};

/// Fills the budget, frees every other block, and then takes those pages for one large block.
void move_pages_around(const Pool& pool) {
  constexpr std::size_t kBlocks = 8;
  const std::size_t size = 6 * kMiB;
  std::vector<Block> blocks;
  for (unsigned index = 0; index < kBlocks; ++index) {
    blocks.push_back(pool.allocate(size).value());
    ASSERT_THAT(pool.upload(varied_bytes(64, index), {blocks.back(), size - 64, 64}), Succeeds());
  }
  for (unsigned index = 0; index < kBlocks; index += 2) {
    ASSERT_THAT(pool.deallocate(blocks[index]), Succeeds());
  }
  const Block large = pool.allocate(kBlocks / 2 * size).value();
  ASSERT_THAT(pool.fill(large, std::byte{9}), Succeeds());
  EXPECT_TRUE(holds(pool, large, 9));
  for (unsigned index = 1; index < kBlocks; index += 2) {
    EXPECT_TRUE(holds(pool, {blocks[index], size - 64, 64}, varied_bytes(64, index)));
    ASSERT_THAT(pool.deallocate(blocks[index]), Succeeds());
  }
  ASSERT_THAT(pool.deallocate(large), Succeeds());
}

StreamTorture::Counts torture_on_hip(const Pool& pool, std::uint64_t operations) {
  const auto write = [&](const Block& block, std::byte value, Stream stream) {
    constexpr std::size_t kEnd = StreamTorture::kEndBytes;
    EXPECT_EQ(HIP(hip_double_launch)(stream.handle, block.data(), block.size()), 0);
    const Status status = pool.fill({block, 0, kEnd}, value, stream);
    return status ? pool.fill({block, block.size() - kEnd, kEnd}, value, stream) : status;
  };
  const auto make_stream = [&](std::size_t slot) -> AnyStream {
    if (slot % 2 == 0) {
      return held_stream(pool.device());
    }
    hipStream_t own = nullptr;
    EXPECT_EQ(HIP(hipStreamCreateWithFlags)(&own, hipStreamNonBlocking), hipSuccess);
    return {new Stream{own}, [](const Stream* doomed) {
              EXPECT_EQ(HIP(hipStreamDestroy)(static_cast<hipStream_t>(doomed->handle)), 0);
              delete doomed;
            }};
  };
  return StreamTorture(pool,
                       {.largest_block = 9 * kMiB, .make_stream = make_stream, .write = write}, 2)
      .run(operations);
}

class RocmFault : public Rocm, public ::testing::WithParamInterface<Fault> {};

INSTANTIATE_TEST_SUITE_P(
    With, RocmFault,
    ::testing::Values(Fault{"mixed_sizes_fail", true}, Fault{"release_waits_for_range", false},
                      Fault{"release_frees_nothing", false, 4 * kMiB},
                      Fault{"wide_unmap_breaks_free", true},
                      Fault{"early_release_blocks_free", true}, Fault{"mapping_hangs", true},
                      Fault{"refuses_host_locations", true}, Fault{"export_crashes", true},
                      Fault{"ignores_alignment", true}, Fault{"copies_stop_at_pages", false},
                      Fault{"broken_virtual_memory", false}),
    ::testing::PrintToStringParamName());

TEST_P(RocmFault, ContentsStayIntactAndAllMemoryReturns) {
  load(7, std::string(GetParam().name) + "=1");
  // With no budget, CUDA's pool would have pages of two sizes.
  for (const auto budget : {std::optional<std::uint64_t>(), std::optional(48 * kMiB)}) {
    const Pool pool = Pool::create({.device = "hip:0", .budget_bytes = budget}).value();
    EXPECT_EQ(pool.has_virtual_memory(), GetParam().keeps_virtual_memory);
    const Block aligned = pool.allocate(100, {}, 4 * kMiB).value();
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(aligned.data()) % (4 * kMiB), 0U);
    ASSERT_THAT(pool.deallocate(aligned), Succeeds());
    pool.trim();
    move_pages_around(pool);
    EXPECT_GT(torture_on_hip(pool, 1500).verified, 300U);
    EXPECT_THAT(pool.check_invariants(), Succeeds());
    pool.trim();
    EXPECT_EQ(bytes_in_use(), GetParam().lost_to_probe);
  }
  EXPECT_THAT(Pool::create({.device = "hip:0", .kind = MemoryKind::shareable}),
              FailsWith(ErrorCode::unavailable, "can crash the kernel"));
  EXPECT_EQ(leaks().size(), GetParam().lost_to_probe / (2 * kMiB));
}

TEST_F(Rocm, AMapThatNeverWorksAndNeverSaysSoIsCaughtByTheProbe) {
  load(7, "map_hides_failure=1");
  HIP(hip_double_fail)("hipMemMap", hipErrorOutOfMemory, 0, 1'000'000);
  {
    const Pool pool = Pool::create({.device = "hip:0"}).value();
    EXPECT_FALSE(pool.has_virtual_memory());
    move_pages_around(pool);
  }
  EXPECT_THAT(leaks(), ::testing::IsEmpty());
}

TEST_F(Rocm, AMapThatFailsLaterInSilenceGivesAnErrorAndNoBlock) {
  load(7, "map_hides_failure=1");
  {
    const Pool pool = Pool::create({.device = "hip:0"}).value();
    const Block kept = pool.allocate(4 * kMiB).value();
    ASSERT_THAT(pool.fill(kept, std::byte{1}), Succeeds());
    for (int good_pages = 0; good_pages < 3; ++good_pages) {
      HIP(hip_double_fail)("hipMemMap", hipErrorOutOfMemory, good_pages, 1'000'000);
      EXPECT_THAT(pool.allocate(6 * kMiB), FailsWith(ErrorCode::system, "mapped nothing"));
      EXPECT_EQ(bytes_in_use(), 4 * kMiB);
    }
    HIP(hip_double_fail)("hipMemMap", hipSuccess, 0, 0);
    move_pages_around(pool);
    EXPECT_TRUE(holds(pool, kept, 1));
  }
  EXPECT_THAT(leaks(), ::testing::IsEmpty());
}

TEST_F(Rocm, ADeviceTooFullToProbeGetsSlabsUntilItCanBe) {
  load(7, "total_bytes=1GiB,context_bytes=0,other_process_bytes=1023MiB");
  EXPECT_FALSE(Pool::create({.device = "hip:0"}).value().has_virtual_memory());
  HIP(hip_double_configure)("other_process_bytes=0");
  EXPECT_TRUE(Pool::create({.device = "hip:0"}).value().has_virtual_memory());
}

}  // namespace
}  // namespace ullage::testing
