#include <thread>

#include "backend/metal/fixture.hpp"

namespace ullage::testing {
namespace {

using MetalStream = OnMetal;

TEST_F(MetalStream, TheCallersOwnQueueOrdersItsKernelsAndOurTransfers) {
  const Pool pool = make_pool();
  const Block from = pool.allocate(kKiB).value();
  const Block to = pool.allocate(kKiB).value();
  const auto queue = metal_client::new_queue(native_gpu());
  const Stream stream{queue.get()};
  launch(pool, from, 1, stream);
  ASSERT_THAT(pool.copy(from, to, stream), Succeeds());
  launch(pool, from, 2, stream);
  EXPECT_TRUE(holds(pool, to, 1, stream));
  EXPECT_TRUE(holds(pool, from, 2, stream));
}

TEST_F(MetalStream, WaitsAndUploadsFollowTheCallersUntrackedWork) {
  const Pool pool = make_pool();
  const auto queue = metal_client::new_queue(native_gpu());
  const Stream stream{queue.get()};
  const auto buffer = metal_client::new_buffer(native_gpu(), 64, metal_client::kUntracked);
  const std::span bytes(metal_client::send<std::byte*>(buffer.get(), "contents"), 64);

  metal_client::commit_kernel(queue.get(), buffer.get(), 0, 64, 1);
  ASSERT_THAT(gpu().synchronize(stream), Succeeds());
  EXPECT_EQ(bytes[0], std::byte{1});

  const Block block = pool.allocate(64, stream).value();
  metal_client::commit_kernel(queue.get(), buffer.get(), 0, 64, 2);
  ASSERT_THAT(pool.upload(bytes, block, stream), Succeeds());
  EXPECT_TRUE(holds(pool, block, 2, stream));
}

TEST_F(MetalStream, AnEventOrdersKernelsOnTwoQueuesWithNoWaitOnTheHost) {
  const Pool pool = make_pool();
  const HeldStream first = gpu().create_stream().value();
  const HeldStream second = gpu().create_stream().value();
  const Block block = pool.allocate(kKiB, first).value();
  const std::uint64_t waits = metal_double::calls("waitUntilCompleted");
  launch(pool, block, 1, first);
  const Event event = gpu().record(first).value();
  ASSERT_THAT(gpu().wait(second, event), Succeeds());
  launch(pool, block, 2, second);
  EXPECT_FALSE(event.is_done().value());
  EXPECT_EQ(metal_double::calls("waitUntilCompleted"), waits);

  metal_client::wait_for(metal_client::commit_kernel(
      second.handle(), pool.native_handle(block).value(), pool.native_offset(block).value(), 1, 2));
  EXPECT_TRUE(holds(pool, block, 2, second));
}

TEST_F(MetalStream, ABlockIsReusedAtOnceBetweenTheCallersKernels) {
  const Pool pool = make_pool();
  const HeldStream stream = gpu().create_stream().value();
  const Block first = pool.allocate(4 * kMiB, stream).value();
  launch(pool, first, 1, stream);
  const std::uint64_t calls = metal_double::calls();
  ASSERT_THAT(pool.deallocate(first, stream), Succeeds());
  const Block second = pool.allocate(4 * kMiB, stream).value();
  EXPECT_EQ(metal_double::calls(), calls);
  launch(pool, second, 2, stream);
  EXPECT_TRUE(holds(pool, second, 2, stream));
}

TEST_F(MetalStream, AQueueThatTheCallerReleasedStillFinishesBeforeItsMemoryMoves) {
  const Pool pool = make_pool(MemoryKind::device, 4 * kMiB);
  auto queue = metal_client::new_queue(native_gpu());
  const Block first = pool.allocate(4 * kMiB, {queue.get()}).value();
  launch(pool, first, 1, {queue.get()});
  ASSERT_THAT(pool.deallocate(first, {queue.get()}), Succeeds());
  queue.reset();

  const Block second = pool.allocate(4 * kMiB).value();
  ASSERT_THAT(pool.fill(second, std::byte{2}), Succeeds());
  EXPECT_TRUE(holds(pool, second, 2));
}

TEST_F(MetalStream, OnlyAQueueOfThisGpuIsAStream) {
  metal_double::configure("devices=2");
  const auto foreign = metal_client::new_queue(metal_client::system_gpu(1));
  EXPECT_THAT(gpu().hold_stream({foreign.get()}),
              FailsWith(ErrorCode::invalid_argument, "another GPU"));
  EXPECT_THAT(gpu().hold_stream({native_gpu()}),
              FailsWith(ErrorCode::invalid_argument, "not an MTLCommandQueue"));
}

TEST_F(MetalStream, EventsAndCopiesCrossBetweenGpus) {
  metal_double::configure("devices=2,unified=0");
  const Pool source = make_pool(MemoryKind::managed);
  const Pool target = Pool::create({.device = "metal:1"}).value();
  const Block from = source.allocate(1001).value();
  const Block to = target.allocate(1001).value();
  ASSERT_THAT(source.fill(from, std::byte{5}), Succeeds());
  ASSERT_THAT(target.device().wait({}, gpu().record({}).value()), Succeeds());
  ASSERT_THAT(target.copy_from(source, from, to), Succeeds());
  EXPECT_TRUE(holds(target, to, 5));
}

TEST_F(MetalStream, FarMoreThanSixtyFourBuffersMayBeQueued) {
  metal_double::configure("polls_to_finish=1000000");
  const Pool pool = make_pool();
  const HeldStream first = gpu().create_stream().value();
  const HeldStream second = gpu().create_stream().value();
  const Block block = pool.allocate(kKiB, first).value();
  for (std::uint8_t round = 1; round <= 200; ++round) {
    ASSERT_THAT(pool.fill(block, {}, first), Succeeds());
    ASSERT_THAT(gpu().wait(second, gpu().record(first).value()), Succeeds());
    launch(pool, block, round, second);
    ASSERT_THAT(gpu().wait(first, gpu().record(second).value()), Succeeds());
  }
  EXPECT_TRUE(holds(pool, block, 200, first));
}

TEST_F(MetalStream, AStreamThatIsHeldUpHoldsUpNoOther) {
  const Pool pool = make_pool();
  const HeldStream stuck = gpu().create_stream().value();
  const Block block = pool.allocate(kKiB, stuck).value();
  const auto gate = metal_client::new_event(native_gpu());
  metal_client::commit_wait(stuck.handle(), gate.get(), 1);
  const std::uint64_t waits = metal_double::calls("waitUntilCompleted");
  const std::jthread filler([&] {
    for (int round = 0; round < 100; ++round) {
      EXPECT_THAT(pool.fill(block, {}, stuck), Succeeds());
    }
  });
  while (metal_double::calls("waitUntilCompleted") == waits) {
    std::this_thread::yield();
  }

  const HeldStream stream = gpu().create_stream().value();
  const Block other = pool.allocate(8 * kMiB, stream).value();
  EXPECT_THAT(pool.fill({other, 1, 6}, std::byte{1}, stream), Succeeds());
  EXPECT_TRUE(holds(pool, {other, 1, 6}, 1, stream));
  metal_client::send(gate.get(), "setSignaledValue:", std::uint64_t{1});
}

}  // namespace
}  // namespace ullage::testing
