#include <array>
#include <thread>

#include "backend/metal/fixture.hpp"

namespace ullage::testing {
namespace {

using MetalMemory = OnMetal;

TEST_F(MetalMemory, BlocksAreOffsetsIntoOnePrivateBuffer) {
  const Pool pool = make_pool();
  const HeldStream stream = gpu().create_stream().value();
  const Block first = pool.allocate(1001, stream).value();
  const Block second = pool.allocate(1001, stream).value();
  EXPECT_EQ(metal_double::calls("newBufferWithLength:options:"), 1U);
  EXPECT_EQ(first.data(), nullptr);
  EXPECT_EQ(pool.native_handle(first).value(), pool.native_handle(second).value());
  EXPECT_EQ(metal_client::send<void*>(pool.native_handle(first).value(), "contents"), nullptr);

  launch(pool, first, 1, stream);
  launch(pool, second, 2, stream);
  EXPECT_TRUE(holds(pool, first, 1, stream));
  EXPECT_TRUE(holds(pool, second, 2, stream));
}

TEST_F(MetalMemory, ManagedAndPinnedBlocksAreSharedWithTheHost) {
  const HeldStream stream = gpu().create_stream().value();
  for (const MemoryKind kind : {MemoryKind::managed, MemoryKind::pinned}) {
    const Pool pool = make_pool(kind);
    ASSERT_THAT(pool.allocate(100, stream), Succeeds());
    const Block block = pool.allocate(100, stream).value();
    launch(pool, block, 7, stream);
    ASSERT_THAT(gpu().synchronize(stream), Succeeds());
    EXPECT_EQ(static_cast<const std::uint8_t*>(block.data())[99], 7);
  }
  EXPECT_THAT(Pool::create({.device = "metal:0", .kind = MemoryKind::shareable}),
              FailsWith(ErrorCode::unavailable, "only device, managed and pinned"));
}

TEST_F(MetalMemory, ABlockOverTheBufferLimitIsRefusedPlainly) {
  metal_double::configure("largest_buffer_bytes=16MiB");
  const Pool pool = make_pool();
  EXPECT_THAT(pool.allocate(16 * kMiB + 1),
              FailsWith(ErrorCode::out_of_memory, "allows no block over 16.0 MiB"));
  EXPECT_THAT(pool.allocate(16 * kMiB), Succeeds());
  EXPECT_THAT(pool.allocate(16 * kMiB), Succeeds());
}

TEST_F(MetalMemory, TheWorkingSetIsTheBudgetUnlessOneIsGiven) {
  metal_double::configure("total_bytes=32MiB");
  EXPECT_THAT(make_pool().allocate(33 * kMiB),
              FailsWith(ErrorCode::out_of_memory, "the working set that the device recommends"));
  const Pool roomy = make_pool(MemoryKind::device, 64 * kMiB);
  EXPECT_THAT(roomy.allocate(48 * kMiB), Succeeds());
  EXPECT_EQ(metal_double::bytes_in_use(), 48 * kMiB);
  EXPECT_EQ(gpu().memory().value().free_bytes, 0U);
}

TEST_F(MetalMemory, ALateOutOfMemoryErrorComesWhileThePoolCanStillMakeRoom) {
  metal_double::configure("physical_bytes=48MiB");
  const Pool pool = make_pool();
  const Block first = pool.allocate(24 * kMiB).value();
  EXPECT_THAT(pool.allocate(32 * kMiB), FailsWith(ErrorCode::out_of_memory, ""));
  EXPECT_EQ(metal_double::bytes_in_use(), 24 * kMiB);

  ASSERT_THAT(pool.deallocate(first), Succeeds());
  EXPECT_THAT(pool.allocate(32 * kMiB), Succeeds());
  EXPECT_EQ(metal_double::bytes_in_use(), 32 * kMiB);
}

/// A block, and what it should hold.
struct Mirrored {
  static constexpr std::size_t kSize = 23;

  explicit Mirrored(const Pool& owner) : pool(owner), block(pool.allocate(kSize).value()) {
    EXPECT_THAT(pool.fill(block, {}), Succeeds());
  }

  Pool pool;
  Block block;
  std::vector<std::byte> expected = std::vector<std::byte>(kSize);
};

void transfer_every_way(Mirrored& from, std::size_t source, Mirrored& to, std::size_t target,
                        std::size_t size) {
  const auto seed = static_cast<unsigned>(source * 100 + target * 10 + size);
  const std::vector<std::byte> bytes = varied_bytes(size, seed);
  ASSERT_THAT(from.pool.upload(bytes, {from.block, source, size}), Succeeds());
  std::ranges::copy(bytes, &from.expected[source]);
  ASSERT_TRUE(holds(from.pool, {from.block, source, size}, bytes));

  ASSERT_THAT(to.pool.copy_from(from.pool, {from.block, source, size}, {to.block, target, size}),
              Succeeds());
  std::ranges::copy(bytes, &to.expected[target]);
  ASSERT_TRUE(holds(to.pool, to.block, to.expected));

  ASSERT_THAT(from.pool.fill({from.block, target, size}, bytes[0]), Succeeds());
  std::fill_n(&from.expected[target], size, bytes[0]);
  ASSERT_TRUE(holds(from.pool, from.block, from.expected));
}

TEST_F(MetalMemory, TransfersOfEveryOffsetAndLengthTouchOnlyTheirBytes) {
  const std::array pools = {make_pool(), make_pool(MemoryKind::managed)};
  for (std::size_t kinds = 0; kinds < 4; ++kinds) {
    Mirrored from(pools[kinds / 2]);
    Mirrored to(pools[kinds % 2]);
    for (std::size_t offsets = 0; offsets < 25; ++offsets) {
      const std::size_t source = offsets / 5;
      const std::size_t target = offsets % 5;
      const std::size_t to_the_end = Mirrored::kSize - std::max(source, target);
      for (const std::size_t size : {1UL, 2UL, 3UL, 4UL, 5UL, 10UL, to_the_end}) {
        ASSERT_NO_FATAL_FAILURE(transfer_every_way(from, source, to, target, size))
            << kinds << ": " << size << " bytes from " << source << " to " << target;
      }
    }
  }
}

TEST_F(MetalMemory, ALongCopyThatNoBlitCanDoGoesInPieces) {
  const Pool pool = make_pool();
  const std::vector<std::byte> bytes = varied_bytes(7 * kMiB + 1);
  const Block block = pool.allocate(15 * kMiB).value();
  const Region from(block, 1, bytes.size());
  const Region to(block, 7 * kMiB + 3, bytes.size());
  ASSERT_THAT(pool.upload(bytes, from), Succeeds());
  ASSERT_THAT(pool.copy(from, to), Succeeds());
  EXPECT_TRUE(holds(pool, to, bytes));
  EXPECT_TRUE(holds(pool, from, bytes));
  EXPECT_EQ(metal_double::bytes_in_use(), pool.statistics().resident_bytes);
}

TEST_F(MetalMemory, WholeBlocksOfOddSizesAreFilledAndCopiedWithNoWait) {
  for (const MemoryKind kind : {MemoryKind::device, MemoryKind::managed}) {
    const Pool pool = make_pool(kind);
    const Block from = pool.allocate(1001).value();
    const Block to = pool.allocate(1001).value();
    const std::uint64_t waits = metal_double::calls("waitUntilCompleted");
    ASSERT_THAT(pool.fill(from, std::byte{3}), Succeeds());
    ASSERT_THAT(pool.copy(from, to), Succeeds());
    EXPECT_EQ(metal_double::calls("waitUntilCompleted"), waits);
    EXPECT_TRUE(holds(pool, to, 3));
  }
}

TEST_F(MetalMemory, StreamsMayFillDifferentBytesOfOneWord) {
  const Pool pool = make_pool();
  const Block block = pool.allocate(4).value();
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (std::size_t offset = 0; offset < 4; ++offset) {
    threads.emplace_back([&, offset] {
      const HeldStream stream = gpu().create_stream().value();
      for (int value = 1; value <= 100; ++value) {
        EXPECT_THAT(pool.fill({block, offset, 1}, static_cast<std::byte>(value), stream),
                    Succeeds());
      }
    });
  }
  threads.clear();
  EXPECT_TRUE(holds(pool, block, 100));
}

}  // namespace
}  // namespace ullage::testing
