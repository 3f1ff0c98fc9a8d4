#include <unistd.h>

#include <ullage/ullage.h>

#include "backend/cuda/fixture.hpp"
#include "support/child_process.hpp"

namespace ullage::testing {
namespace {

TEST_F(OnCuda, TheHostAloneLoadsNoDriver) {
  ASSERT_THAT(Pool::create()->allocate(100), Succeeds());
  ASSERT_THAT(Device::open("host")->memory(), Succeeds());
  EXPECT_EQ(cuda_double::calls(), 0U);
}

TEST_F(OnCuda, AskingForFiguresCreatesNoContext) {
  cuda_double::configure("other_process_bytes=5GiB");
  const DeviceMemory memory = gpu().memory().value();
  EXPECT_EQ(memory.total_bytes, 8 * kGiB);
  EXPECT_EQ(memory.rest_of_process_bytes, 0U);
  EXPECT_EQ(memory.other_processes_bytes, 5 * kGiB);
  EXPECT_EQ(memory.free_bytes, 3 * kGiB);
  EXPECT_EQ(cuda_double::contexts_created(), 0);
}

TEST_F(OnCuda, DeviceMemoryTellsEachHolder) {
  cuda_double::configure("other_process_bytes=5GiB,nvml_other_processes=40");
  const Pool pool = make_pool(std::nullopt);
  const Pool pinned = Pool::create({.device = "cuda:0", .kind = MemoryKind::pinned}).value();
  ASSERT_THAT(pinned.allocate(kMiB), Succeeds());
  ASSERT_THAT(pool.allocate(512 * kMiB), Succeeds());
  ASSERT_THAT(pool.deallocate(pool.allocate(256 * kMiB).value()), Succeeds());

  const DeviceMemory memory = gpu().memory().value();
  EXPECT_EQ(memory.live_bytes, 512 * kMiB);
  EXPECT_EQ(memory.idle_bytes, 256 * kMiB);
  EXPECT_EQ(memory.rest_of_process_bytes, 256 * kMiB);
  EXPECT_EQ(memory.other_processes_bytes, 5 * kGiB);
  EXPECT_EQ(memory.free_bytes, 2 * kGiB);
  EXPECT_EQ(gpu(1).memory()->live_bytes, 0U);
  EXPECT_EQ(cuda_double::contexts_created(), 1);
}

class DeviceMemoryOnCuda : public OnCuda, public ::testing::WithParamInterface<const char*> {};

TEST_P(DeviceMemoryOnCuda, WhatNvmlCannotTellIsUnknown) {
  cuda_double::configure(GetParam());
  const Pool pool = make_pool();
  ullage_device_memory memory{};
  memory.struct_size = sizeof memory;
  ASSERT_EQ(ullage_device_read_memory("cuda:0", &memory), ULLAGE_OK);
  EXPECT_EQ(memory.rest_of_process_bytes, ULLAGE_UNKNOWN);
  EXPECT_EQ(memory.other_processes_bytes, ULLAGE_UNKNOWN);
  EXPECT_EQ(memory.free_bytes, 8 * kGiB - 256 * kMiB);
}

INSTANTIATE_TEST_SUITE_P(, DeviceMemoryOnCuda,
                         ::testing::Values("nvml_usage_unavailable=1", "nvml_init_error=9",
                                           "nvml_list_error=4", "nvml_mps=1,nvml_pid_offset=1000"));

TEST_F(OnCuda, InAContainerTheOnlyProcessThatNvmlListsIsOurs) {
  cuda_double::configure("nvml_pid_offset=1000");
  const Pool pool = make_pool();
  EXPECT_EQ(gpu().memory()->rest_of_process_bytes, 256 * kMiB);
}

TEST_F(OnCuda, TheServerOfMpsIsNotTakenForThisProcess) {
  cuda_double::configure("nvml_mps=1");
  const Pool pool = make_pool();
  EXPECT_EQ(gpu().memory()->rest_of_process_bytes, 256 * kMiB);
}

TEST_F(OnCuda, AnIdThatSeveralProcessesShareIsNobodysOwn) {
  cuda_double::configure("nvml_one_pid=1");
  const Pool pool = make_pool();
  EXPECT_EQ(gpu().memory()->rest_of_process_bytes, 256 * kMiB);
  cuda_double::configure("other_process_bytes=1GiB");
  EXPECT_EQ(gpu().memory()->rest_of_process_bytes, std::nullopt);
}

TEST_F(OnCuda, ThisProcessIsFoundAgainWhenTheIdTakenForItHasGone) {
  cuda_double::configure("nvml_pid_offset=1000");
  const Pool pool = make_pool();
  EXPECT_EQ(gpu().memory()->rest_of_process_bytes, 256 * kMiB);
  cuda_double::configure("nvml_pid_offset=2000");
  EXPECT_EQ(gpu().memory()->rest_of_process_bytes, 256 * kMiB);
}

TEST_F(OnCuda, AStickyErrorIsNeverCalledAShortageAndFreesStillWork) {
  use();
  loses_device = true;
  const Pool pool = make_pool();
  const AnyStream stream = raw_stream();
  const Block block = pool.allocate(kMiB, *stream).value();
  use_briefly(pool, 40 * kMiB, {});
  cuda_double::raise_sticky_error(0, CUDA_ERROR_ILLEGAL_ADDRESS);

  const auto lost = FailsWith(ErrorCode::device_lost, "CUDA error 700");
  EXPECT_THAT(pool.allocate(4 * kMiB, *stream), lost);
  EXPECT_THAT(pool.allocate(50 * kMiB), lost);
  EXPECT_THAT(pool.fill(block, {}), lost);
  EXPECT_THAT(gpu().synchronize(), lost);
  EXPECT_THAT(pool.deallocate(block, *stream), Succeeds());
  EXPECT_THAT(pool.check_invariants(), Succeeds());
  EXPECT_THAT(Pool::create({.device = "cuda:1"})->allocate(kMiB), Succeeds());
}

TEST_F(OnCuda, FreesAreQuietOnceTheDriverHasShutDown) {
  loses_device = true;
  const Pool pool = make_pool();
  const HeldStream stream = gpu().create_stream().value();
  const Block block = pool.allocate(kMiB).value();
  cuda_double::deinitialise();
  EXPECT_THAT(pool.deallocate(block, stream), Succeeds());
  EXPECT_THAT(pool.allocate(4 * kMiB), FailsWith(ErrorCode::unavailable, "exiting"));
}

TEST_F(OnCuda, AForkedChildIsToldWhyAndNeverCallsTheDriver) {
  std::optional pool = make_pool();
  std::optional stream = gpu().create_stream().value();
  std::optional event = gpu().record(*stream).value();
  const Block block = pool->allocate(kMiB, *stream).value();
  ASSERT_THAT(pool->fill(block, std::byte{1}, *stream), Succeeds());

  EXPECT_TRUE(passes_in_child([&] {
    const std::uint64_t calls = cuda_double::calls();
    const auto forked = FailsWith(ErrorCode::unavailable, "after a fork");
    EXPECT_THAT(pool->allocate(100, *stream), forked);
    EXPECT_THAT(pool->fill(block, {}), forked);
    EXPECT_THAT(pool->device().memory(), forked);
    EXPECT_THAT(event->wait(), forked);
    EXPECT_THAT(Pool::create({.device = "cuda:1"}), forked);
    EXPECT_THAT(pool->deallocate(block), Succeeds());
    EXPECT_EQ(pool->trim(), 0U);
    event.reset();
    stream.reset();
    pool.reset();
    EXPECT_EQ(cuda_double::calls(), calls);
    EXPECT_THAT(Pool::create()->allocate(100), Succeeds());
  }));
  EXPECT_TRUE(holds(*pool, block, 1, *stream));
}

TEST_F(OnCuda, EachDeviceHasOneSharedPool) {
  EXPECT_TRUE(Pool::of_process("cuda:0").value() == Pool::of_process("cuda:0").value());
  EXPECT_TRUE(Pool::of_process("cuda:1")->device() == gpu(1));
  EXPECT_THAT(Pool::of_process("cuda:2"), FailsWith(ErrorCode::unavailable, "'cuda:0', 'cuda:1'"));
  EXPECT_THAT(Device::open("cuda"), FailsWith(ErrorCode::unavailable, "'cuda:0', 'cuda:1'"));
}

TEST_F(OnCuda, AContextThatDoesNotFitIsAShortageThatCanBeRetried) {
  cuda_double::fail("cuDevicePrimaryCtxRetain", CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_THAT(Pool::create({.device = "cuda:0"}),
              FailsWith(ErrorCode::out_of_memory, "cannot start using cuda:0"));
  EXPECT_THAT(make_pool().allocate(1), Succeeds());
}

TEST_F(OnCuda, TheCInterfaceReachesStreamsGraphsAndTransfers) {
  ullage_pool_options options{sizeof options, "cuda:0", 0, ULLAGE_POOL_NO_VIRTUAL_MEMORY, 0, 0,
                              nullptr};
  ullage_pool* pool = nullptr;
  ullage_held_stream* held = nullptr;
  ASSERT_EQ(ullage_pool_create(&options, &pool), ULLAGE_OK);
  ASSERT_EQ(ullage_stream_create("cuda:0", &held), ULLAGE_OK);
  ullage_stream stream = ullage_stream_of(held);
  ullage_block block{};
  ASSERT_EQ(ullage_allocate(pool, 8, stream, 0, &block), ULLAGE_OK);
  EXPECT_EQ(cuda_double::calls("cuMemAlloc"), 1U);

  std::string text = "........";
  EXPECT_EQ(ullage_fill(pool, &block, 0, 8, '-', stream), ULLAGE_OK);
  EXPECT_EQ(ullage_upload(pool, "ab", &block, 1, 2, stream), ULLAGE_OK);
  EXPECT_EQ(ullage_copy(pool, &block, 1, pool, &block, 5, 2, stream), ULLAGE_OK);
  EXPECT_EQ(ullage_download(pool, &block, 1, text.data(), 7, stream), ULLAGE_OK);
  EXPECT_EQ(ullage_stream_synchronize("cuda:0", stream), ULLAGE_OK);
  EXPECT_EQ(text, "ab--ab-.");
  EXPECT_EQ(ullage_upload(pool, nullptr, &block, 0, 2, stream), ULLAGE_ERROR_INVALID_ARGUMENT);

  void* handle = nullptr;
  EXPECT_EQ(ullage_native_handle(pool, &block, &handle), ULLAGE_OK);
  EXPECT_EQ(handle, block.data);
  std::uint64_t offset = 1;
  EXPECT_EQ(ullage_native_offset(pool, &block, &offset), ULLAGE_OK);
  EXPECT_EQ(offset, 0U);
  EXPECT_EQ(ullage_device_native_context("cuda:0", &handle), ULLAGE_OK);
  EXPECT_EQ(handle, gpu().native_context().value());

  ullage_graph_memory* graph = nullptr;
  ASSERT_EQ(ullage_graph_memory_create("cuda:0", &graph), ULLAGE_OK);
  ASSERT_EQ(ullage_graph_begin_capture(graph, stream), ULLAGE_OK);
  EXPECT_EQ(ullage_record_stream(pool, &block, stream), ULLAGE_OK);
  ullage_graph_end_capture(graph);
  EXPECT_EQ(ullage_free(pool, &block, stream), ULLAGE_OK);
  std::uint64_t released = 1;
  ullage_pool_trim(pool, &released);
  EXPECT_EQ(released, 0U);
  ullage_graph_memory_release(graph);
  ullage_pool_trim(pool, &released);
  EXPECT_EQ(released, 2 * kMiB);

  ullage_held_stream* again = nullptr;
  ASSERT_EQ(ullage_stream_hold("cuda:0", stream, &again), ULLAGE_OK);
  ullage_stream_release(held);
  EXPECT_EQ(ullage_stream_synchronize("cuda:0", ullage_stream_of(again)), ULLAGE_OK);
  ullage_stream_release(again);
  ullage_pool_close(pool);

  options.kind = ULLAGE_MEMORY_SHAREABLE;
  ASSERT_EQ(ullage_pool_create(&options, &pool), ULLAGE_OK);
  ASSERT_EQ(ullage_allocate(pool, 8, nullptr, 0, &block), ULLAGE_OK);
  SharedMemory shared;
  ASSERT_EQ(ullage_share(pool, &block, &shared.descriptor, &shared.size, &shared.offset),
            ULLAGE_OK);
  EXPECT_EQ(shared.size, 2 * kMiB);
  EXPECT_EQ(::close(shared.descriptor), 0);
  ullage_pool_close(pool);

  options.kind = 77;
  EXPECT_EQ(ullage_pool_create(&options, &pool), ULLAGE_ERROR_INVALID_ARGUMENT);
}

}  // namespace
}  // namespace ullage::testing
