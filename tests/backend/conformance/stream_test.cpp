#include <thread>

#include "backend/conformance/fixture.hpp"
#include "support/stream_torture.hpp"

namespace ullage::testing {
namespace {

TEST_P(Conformance, AStreamReusesItsOwnMemoryAtOnce) {
  for (int round = 0; round < 20; ++round) {
    ASSERT_THAT(pool.deallocate(allocate_and_write(3 * kMiB, round, stream), stream), Succeeds());
  }
  EXPECT_TRUE(holds(pool, allocate_and_write(3 * kMiB, 50, stream), 50, stream));
  EXPECT_LE(pool.statistics().resident_peak_bytes, 4 * kMiB);
}

TEST_P(Conformance, MemoryFreedOnAStreamThatIsNeverUsedAgainServesAnother) {
  ASSERT_THAT(pool.deallocate(allocate_and_write(40 * kMiB, 1, other), other), Succeeds());
  const Block block = allocate_and_write(40 * kMiB, 2, stream);
  ASSERT_THAT(device.synchronize(other), Succeeds());
  EXPECT_TRUE(holds(pool, block, 2, stream));
}

TEST_P(Conformance, MemoryFreedOnAStreamThatIsGoneServesAnother) {
  for (int round = 0; round < 3; ++round) {
    const HeldStream doomed = device.create_stream().value();
    ASSERT_THAT(pool.deallocate(allocate_and_write(40 * kMiB, 1, doomed), doomed), Succeeds());
  }
  EXPECT_TRUE(holds(pool, allocate_and_write(40 * kMiB, 2, stream), 2, stream));
}

TEST_P(Conformance, FreeSpaceBesideOneStreamsLiveBlockServesAnother) {
  ASSERT_THAT(pool.deallocate(pool.allocate(64 * kMiB, other).value(), other), Succeeds());
  const Block kept = allocate_and_write(3 * kMiB, 1, other);
  ASSERT_THAT(pool.deallocate(allocate_and_write(61 * kMiB, 2, other), other), Succeeds());
  const Block large = allocate_and_write(60 * kMiB, 3, stream);
  const Block small = allocate_and_write(kMiB, 4, stream);
  EXPECT_TRUE(holds(pool, large, 3, stream));
  EXPECT_TRUE(holds(pool, small, 4, stream));
  EXPECT_TRUE(holds(pool, kept, 1, other));
}

TEST_P(Conformance, ARecordedStreamKeepsABlockUntilItHasReadIt) {
  const Block copy = pool.allocate(24 * kMiB, other).value();
  const Block block = allocate_and_write(24 * kMiB, 1, stream);
  ASSERT_THAT(device.wait(other, device.record(stream).value()), Succeeds());
  ASSERT_THAT(pool.record_stream(block, other), Succeeds());
  ASSERT_THAT(pool.copy(block, copy, other), Succeeds());
  ASSERT_THAT(pool.deallocate(block, stream), Succeeds());

  EXPECT_TRUE(holds(pool, allocate_and_write(24 * kMiB, 2, stream), 2, stream));
  EXPECT_TRUE(holds(pool, copy, 1, other));
}

TEST_P(Conformance, AnEventIsDoneOnceItHasBeenWaitedFor) {
  const Block block = allocate_and_write(8 * kMiB, 1, stream);
  const Event event = device.record(stream).value();
  ASSERT_THAT(event.wait(), Succeeds());
  EXPECT_TRUE(event.is_done().value());
  EXPECT_TRUE(holds(pool, block, 1, other));
}

TEST_P(Conformance, MoreStreamsThanLanesShareThem) {
  const Pool roomy = make_pool(std::nullopt);
  std::vector<std::pair<HeldStream, Block>> held;
  for (int count = 0; count < 270; ++count) {
    const HeldStream own = device.create_stream().value();
    held.emplace_back(own, roomy.allocate(100, own).value());
    ASSERT_THAT(write(roomy, held.back().second, count, own), Succeeds());
    ASSERT_THAT(roomy.deallocate(roomy.allocate(100, own).value(), own), Succeeds());
  }
  for (std::size_t index = 0; index < held.size(); ++index) {
    const auto& [own, block] = held[index];
    ASSERT_TRUE(holds(roomy, block, static_cast<int>(index), own));
    ASSERT_THAT(roomy.deallocate(block, own), Succeeds());
  }
  roomy.trim();
  EXPECT_EQ(roomy.statistics().resident_bytes, 0U);
}

TEST_P(Conformance, RandomWorkOnFourStreamsChangesNoLiveBlock) {
  const Pool tight = make_pool(20 * kMiB);
  StreamTorture torture(
      tight,
      {.largest_block = 6 * kMiB,
       .checks_guarantee = tight.has_virtual_memory(),
       .make_stream = [&](std::size_t) { return held_stream(device); },
       .write = [&](const Block& block, std::byte value,
                    Stream on) { return write(tight, block, std::to_integer<int>(value), on); }},
      1);
  const StreamTorture::Counts counts = torture.run(3000);
  EXPECT_GT(counts.verified, 1000U);
  EXPECT_GT(counts.refused, 5U);
  EXPECT_GT(counts.streams_destroyed, 5U);
  tight.trim();
  EXPECT_EQ(tight.statistics().resident_bytes, 0U);
}

TEST_P(Conformance, ThreadsOnTheirOwnStreamsShareATightBudget) {
  // Four blocks always fit, but only by taking memory from each other.
  const auto work = [&](int thread) {
    const HeldStream own = device.create_stream().value();
    for (int round = 0; round < 40; ++round) {
      const std::size_t size = round % 4 == thread ? 6 * kMiB : 100 * kKiB;
      const Block block = allocate_and_write(size, thread * 40 + round, own);
      EXPECT_TRUE(round % 5 != 0 || holds(pool, block, thread * 40 + round, own));
      EXPECT_THAT(pool.deallocate(block, own), Succeeds());
    }
  };
  pool = make_pool(24 * kMiB);
  std::vector<std::jthread> threads(4);
  for (std::size_t thread = 0; thread < threads.size(); ++thread) {
    threads[thread] = std::jthread(work, static_cast<int>(thread));
  }
  threads.clear();
  EXPECT_EQ(pool.statistics().allocations, 160U);
}

}  // namespace
}  // namespace ullage::testing
