#include "backend/conformance/fixture.hpp"

namespace ullage::testing {
namespace {

TEST_P(Conformance, BytesSurviveEveryDirection) {
  for (const std::size_t size : std::vector<std::size_t>{1, 4097, 8 * kMiB, 13 * kMiB + 5}) {
    const std::vector<std::byte> bytes = varied_bytes(size);
    const Block first = pool.allocate(size, stream).value();
    const Block second = pool.allocate(size, stream).value();
    ASSERT_THAT(pool.upload(bytes, first, stream), Succeeds());
    ASSERT_THAT(pool.copy(first, second, stream), Succeeds());
    EXPECT_TRUE(holds(pool, second, bytes, stream)) << size;
    EXPECT_TRUE(holds(pool, first, bytes, stream)) << size;
  }
}

TEST_P(Conformance, ATransferTouchesOnlyItsRegion) {
  const Block block = allocate_and_write(10 * kMiB, 1, stream);
  std::vector expected(block.size(), std::byte{1});
  const std::vector<std::byte> bytes = varied_bytes(9 * kMiB);

  ASSERT_THAT(pool.upload(bytes, {block, 1001, 9 * kMiB + 50}, stream), Succeeds());
  std::copy(bytes.begin(), bytes.end(), expected.begin() + 1001);
  ASSERT_THAT(pool.fill({block, 3, 130}, std::byte{2}, stream), Succeeds());
  std::fill_n(expected.begin() + 3, 130, std::byte{2});
  ASSERT_THAT(pool.copy({block, 2000, 77}, {block, 500, 100}, stream), Succeeds());
  std::copy_n(expected.begin() + 2000, 77, expected.begin() + 500);

  EXPECT_TRUE(holds(pool, block, expected, stream));
  EXPECT_TRUE(holds(pool, {block, 3, 130}, 2, stream));
}

TEST_P(Conformance, AnUploadSeesTheDownloadBeforeIt) {
  const Block small = allocate_and_write(1000, 5, stream);
  const Block large = pool.allocate(9 * kMiB, stream).value();
  std::vector<std::byte> host(large.size());
  ASSERT_THAT(pool.download(small, host, stream), Succeeds());
  ASSERT_THAT(pool.upload(host, large, stream), Succeeds());
  EXPECT_TRUE(holds(pool, {large, 0, 1000}, 5, stream));
}

TEST_P(Conformance, BadTransfersAreNamedAndChangeNothing) {
  const auto rejected = [](const char* words) {
    return FailsWith(ErrorCode::invalid_argument, words);
  };
  const Block block = allocate_and_write(1000, 1, stream);
  const Block freed = pool.allocate(1000, stream).value();
  ASSERT_THAT(pool.deallocate(freed, stream), Succeeds());
  std::vector<std::byte> host(1001);

  EXPECT_THAT(pool.upload(host, block, stream),
              rejected("holds 1000 bytes, and the source has 1001"));
  EXPECT_THAT(pool.download(block, std::span(host).first(999), stream), rejected("holds 999"));
  EXPECT_THAT(pool.copy(freed, block, stream), rejected("source block has been freed"));
  EXPECT_THAT(pool.copy(block, freed, stream), rejected("destination block has been freed"));
  EXPECT_THAT(pool.copy({block, 0, 500}, {block, 499, 500}, stream), rejected("overlap"));
  EXPECT_THAT(pool.fill({block, 1, 1000}, {}, stream), rejected("in a block of only 1000"));
  EXPECT_THAT(pool.fill({block, SIZE_MAX, 2}, {}, stream), rejected("in a block of only 1000"));
  EXPECT_THAT(make_pool().fill(block, {}), rejected("another pool's"));

  EXPECT_THAT(pool.upload({}, block, stream), Succeeds());
  EXPECT_THAT(pool.copy(Block(), block, stream), Succeeds());
  EXPECT_TRUE(holds(pool, block, 1, stream));
}

TEST_P(Conformance, ACopyFromAnotherPoolOutlivesItsSource) {
  const std::vector<std::byte> bytes = varied_bytes(17 * kMiB + 3);
  for (const Pool& source : {make_pool(), Pool::create().value()}) {
    const Block from = source.allocate(bytes.size()).value();
    ASSERT_THAT(source.upload(bytes, from), Succeeds());
    ASSERT_THAT(source.device().synchronize(), Succeeds());

    const Block to = pool.allocate(bytes.size(), stream).value();
    ASSERT_THAT(pool.copy_from(source, from, to, stream), Succeeds());
    ASSERT_THAT(source.deallocate(from), Succeeds());
    const Block reused = source.allocate(bytes.size()).value();
    ASSERT_THAT(source.fill(reused, {}), Succeeds());
    ASSERT_THAT(source.device().synchronize(), Succeeds());
    EXPECT_TRUE(holds(pool, to, bytes, stream));

    ASSERT_THAT(source.copy_from(pool, to, reused), Succeeds());
    EXPECT_TRUE(holds(source, reused, bytes));
  }
}

TEST_P(Conformance, ACopyIntoAHostPoolFollowsTheSourcesStream) {
  const Pool host = Pool::create().value();
  const Block to = host.allocate(kMiB).value();
  ASSERT_THAT(host.copy_from(pool, allocate_and_write(kMiB, 7, stream), to, stream), Succeeds());
  EXPECT_TRUE(holds(host, to, 7));

  const Block from = allocate_and_write(kMiB, 8, stream);
  ASSERT_THAT(device.synchronize(stream), Succeeds());
  ASSERT_THAT(host.copy_from(pool, from, to, host.device().create_stream().value()), Succeeds());
  EXPECT_TRUE(holds(host, to, 8));
}

TEST_P(Conformance, PinnedMemoryIsExactAndNotReusedUnderACopy) {
  const Result<Pool> pinned =
      Pool::create({.device = GetParam().device, .kind = MemoryKind::pinned});
  if (device.info().name == "host") {
    EXPECT_THAT(pinned, FailsWith(ErrorCode::unavailable, "name the GPU"));
    return;
  }
  std::vector<Block> blocks;
  for (int round = 0; round < 4; ++round) {
    const Block host = pinned.value().allocate(9 * kMiB, stream).value();
    if (round == 0) {
      EXPECT_EQ(pinned->statistics().resident_bytes, 9 * kMiB);
    }
    const std::span bytes(static_cast<std::byte*>(host.data()), host.size());
    std::fill(bytes.begin(), bytes.end(), static_cast<std::byte>(round));
    blocks.push_back(pool.allocate(host.size(), stream).value());
    ASSERT_THAT(pool.upload(bytes, blocks.back(), stream), Succeeds());
    ASSERT_THAT(pinned->deallocate(host, stream), Succeeds());
  }
  for (std::size_t round = 0; round < blocks.size(); ++round) {
    const Block host = pinned->allocate(9 * kMiB).value();
    ASSERT_THAT(pinned->copy_from(pool, blocks[round], host, stream), Succeeds());
    EXPECT_TRUE(holds(*pinned, host, static_cast<int>(round), stream));
  }
}

}  // namespace
}  // namespace ullage::testing
