#include "core/bytes.hpp"
#include "doubles/opencl/control.hpp"
#include "support/contents.hpp"
#include "support/matchers.hpp"

namespace ullage::testing {
namespace {

using detail::kMiB;
using ::testing::IsEmpty;

/// The library on the double over PoCL. A test must break no rule and leave no buffer behind.
class OnOpenCl : public ::testing::Test {
 protected:
  void SetUp() override {
    if (opencl_double::calls() > 0) {
      GTEST_SKIP() << "a process loads its driver once, so run these with ctest";
    }
  }

  void TearDown() override {
    EXPECT_THAT(opencl_double::take_violations(), IsEmpty());
    EXPECT_EQ(opencl_double::bytes_in_use(), 0U);
    EXPECT_EQ(leaked("sub-buffer"), 0);
  }

  static Device device() { return Device::open("opencl:0").value(); }
  static Pool make_pool() { return Pool::create({.device = "opencl:0"}).value(); }

  static std::ptrdiff_t leaked(std::string_view kind) {
    const std::vector<std::string> leaks = opencl_double::leaks();
    return std::count_if(leaks.begin(), leaks.end(),
                         [&](const std::string& leak) { return leak.starts_with(kind); });
  }

  static cl_device_id first_device() {
    cl_platform_id platform = nullptr;
    cl_device_id id = nullptr;
    clGetPlatformIDs(1, &platform, nullptr);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &id, nullptr);
    return id;
  }

  static cl_command_queue make_queue(cl_command_queue_properties properties = 0) {
    auto* context = static_cast<cl_context>(device().native_context().value());
    return clCreateCommandQueue(context, first_device(), properties, nullptr);
  }
};

TEST_F(OnOpenCl, ALazyFailureComesAtAllocationWhereverTheDriverReportsIt) {
  opencl_double::configure("discrete=1");
  const Pool pool = make_pool();
  const auto refused = FailsWith(ErrorCode::out_of_memory, "The driver refused the memory");
  opencl_double::fail("clCreateBuffer", CL_OUT_OF_HOST_MEMORY, 0, 3);
  EXPECT_THAT(pool.allocate(4 * kMiB), refused);
  opencl_double::fail("clEnqueueMigrateMemObjects", CL_MEM_OBJECT_ALLOCATION_FAILURE, 0, 3);
  EXPECT_THAT(pool.allocate(4 * kMiB), refused);
  opencl_double::fail_at_completion("clEnqueueMigrateMemObjects", CL_OUT_OF_RESOURCES, 0, 3);
  EXPECT_THAT(pool.allocate(4 * kMiB), refused);
  EXPECT_EQ(leaked("buffer") + leaked("event"), 0);

  const Block block = pool.allocate(4 * kMiB).value();
  EXPECT_EQ(opencl_double::bytes_in_use(), 4 * kMiB);
  EXPECT_EQ(block.data(), nullptr);
}

TEST_F(OnOpenCl, AFullDeviceGetsIdleSlabsBack) {
  opencl_double::configure("discrete=1,total_bytes=67108864,largest_buffer_bytes=67108864");
  const Pool pool = make_pool();
  const Block first = pool.allocate(30 * kMiB).value();
  ASSERT_THAT(pool.fill(first, std::byte{1}), Succeeds());
  ASSERT_THAT(pool.deallocate(first), Succeeds());
  const Block second = pool.allocate(64 * kMiB).value();
  ASSERT_THAT(pool.fill(second, std::byte{2}), Succeeds());
  EXPECT_TRUE(holds(pool, {second, 0, 100}, 2));
  EXPECT_THAT(make_pool().allocate(1), FailsWith(ErrorCode::out_of_memory, "has only 64.0 MiB"));
}

TEST_F(OnOpenCl, NoSlabPassesThePerBufferLimit) {
  opencl_double::configure("largest_buffer_bytes=4194304");
  const Pool pool = make_pool();
  for (int count = 0; count < 40; ++count) {
    ASSERT_THAT(pool.allocate(count % 2 == 0 ? 4 * kMiB : 2 * kMiB), Succeeds());
  }
  EXPECT_THAT(pool.allocate(4 * kMiB + 1),
              FailsWith(ErrorCode::out_of_memory, "allows no block over 4.0 MiB. Split it"));
}

TEST_F(OnOpenCl, SubBuffersAreKeptWhileSizesRepeat) {
  const Pool pool = make_pool();
  const auto step = [&](std::size_t size) {
    const Block block = pool.allocate(size).value();
    EXPECT_THAT(pool.fill(block, {}), Succeeds());
    EXPECT_THAT(pool.deallocate(block), Succeeds());
  };
  for (const std::size_t size : {1000UL, 1000UL, 1000UL, 3000UL, 3000UL}) {
    step(size);
  }
  EXPECT_EQ(opencl_double::calls("clCreateSubBuffer"), 2U);
  EXPECT_EQ(leaked("sub-buffer"), 1);
}

TEST_F(OnOpenCl, TheCallersQueueIsKeptAliveForAsLongAsItsWorkMatters) {
  const Pool pool = Pool::create({.device = "opencl:0", .budget_bytes = 8 * kMiB}).value();
  cl_command_queue queue = make_queue();
  const Block block = pool.allocate(8 * kMiB, {queue}).value();
  ASSERT_THAT(pool.fill(block, std::byte{1}, {queue}), Succeeds());
  ASSERT_THAT(pool.deallocate(block, {queue}), Succeeds());
  clReleaseCommandQueue(queue);

  const Block again = pool.allocate(8 * kMiB).value();
  ASSERT_THAT(pool.fill(again, std::byte{2}), Succeeds());
  EXPECT_TRUE(holds(pool, again, 2));
}

TEST_F(OnOpenCl, OnlyTheLatestOfTheCallersQueuesAreKept) {
  const Pool pool = make_pool();
  const Block block = pool.allocate(8).value();
  for (int count = 0; count < 100; ++count) {
    cl_command_queue queue = make_queue();
    for (int repeat = 0; repeat < 3; ++repeat) {
      ASSERT_THAT(pool.fill(block, {}, {queue}), Succeeds());
    }
    clFinish(queue);
    clReleaseCommandQueue(queue);
  }
  EXPECT_EQ(opencl_double::calls("clRetainCommandQueue"), 100U);
  // The device has two of its own.
  EXPECT_EQ(leaked("queue"), 2 + 64);
}

TEST_F(OnOpenCl, APinnedPoolOutlastsTheCallersOwnCopy) {
  const Pool pool = make_pool();
  void* buffer = pool.native_handle(pool.allocate(kMiB).value()).value();
  cl_command_queue queue = make_queue();
  {
    const Pool pinned = Pool::create({.device = "opencl:0", .kind = MemoryKind::pinned}).value();
    ASSERT_THAT(pinned.allocate(1), Succeeds());
    const Block host = pinned.allocate(kMiB, {queue}).value();
    ASSERT_EQ(clEnqueueWriteBuffer(queue, static_cast<cl_mem>(buffer), CL_FALSE, 0, kMiB,
                                   host.data(), 0, nullptr, nullptr),
              CL_SUCCESS);
  }
  clReleaseCommandQueue(queue);
}

TEST_F(OnOpenCl, AKernelsFaultIsNotCalledAShortageOrABadQueue) {
  for (const cl_int code : {CL_OUT_OF_RESOURCES, CL_INVALID_COMMAND_QUEUE}) {
    opencl_double::fail("clFinish", code);
    EXPECT_THAT(device().synchronize(), FailsWith(ErrorCode::system, "queued work failed"));
  }
}

TEST_F(OnOpenCl, QueuesThatCannotBeOrderedAreRefused) {
  const Pool pool = make_pool();
  cl_command_queue unordered = make_queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
  EXPECT_THAT(pool.allocate(1, {unordered}),
              FailsWith(ErrorCode::invalid_argument, "out of order"));
  clReleaseCommandQueue(unordered);

  cl_device_id id = first_device();
  cl_context context = clCreateContext(nullptr, 1, &id, nullptr, nullptr, nullptr);
  cl_command_queue foreign = clCreateCommandQueue(context, id, 0, nullptr);
  EXPECT_THAT(pool.allocate(1, {foreign}),
              FailsWith(ErrorCode::invalid_argument, "another context"));
  clReleaseCommandQueue(foreign);
  clReleaseContext(context);
}

TEST_F(OnOpenCl, MemoryComesBackEvenIfItsMarkerFailsOrCannotBeMade) {
  const Pool pool = Pool::create({.device = "opencl:0", .budget_bytes = 8 * kMiB}).value();
  for (const auto fail : {opencl_double::fail, opencl_double::fail_at_completion}) {
    const HeldStream stream = device().create_stream().value();
    const Block block = pool.allocate(8 * kMiB, stream).value();
    ASSERT_THAT(pool.fill(block, std::byte{1}, stream), Succeeds());
    ASSERT_THAT(pool.deallocate(block, stream), Succeeds());
    fail("clEnqueueMarkerWithWaitList", CL_OUT_OF_RESOURCES, 0, 2);

    const Block again = pool.allocate(8 * kMiB).value();
    ASSERT_THAT(pool.fill(again, std::byte{2}), Succeeds());
    EXPECT_TRUE(holds(pool, again, 2));
    ASSERT_THAT(pool.deallocate(again), Succeeds());
  }
}

TEST_F(OnOpenCl, OnlyADiscreteDeviceStagesCopies) {
  opencl_double::configure("discrete=1");
  const Pool pool = make_pool();
  const std::vector<std::byte> bytes = varied_bytes(9 * kMiB);
  const Block block = pool.allocate(bytes.size()).value();
  ASSERT_THAT(pool.upload(bytes, block), Succeeds());
  EXPECT_TRUE(holds(pool, block, bytes));
  EXPECT_EQ(opencl_double::calls("clEnqueueWriteBuffer"), 5U);
}

TEST_F(OnOpenCl, FreeMemoryIsUnknownUnlessTheVendorTells) {
  opencl_double::configure("discrete=1");
  EXPECT_EQ(device().memory()->free_bytes, std::nullopt);
  opencl_double::configure("amd_free_kib=2048");
  EXPECT_EQ(device().memory()->free_bytes, 2 * kMiB);
  EXPECT_EQ(opencl_double::calls("clCreateContext"), 0U);
}

TEST_F(OnOpenCl, FreeMemoryOfAnNvidiaDeviceComesFromNvml) {
  opencl_double::configure("discrete=1,nvidia=1,total_bytes=17179869184");
  EXPECT_THAT(device().memory()->free_bytes, ::testing::Optional(::testing::Gt(0U)));
}

TEST_F(OnOpenCl, WhatOpenClLacksIsRefusedInWords) {
  EXPECT_THAT(Pool::create({.device = "opencl:0", .kind = MemoryKind::managed}),
              FailsWith(ErrorCode::unavailable, "only device and pinned"));
  EXPECT_THAT(device().create_graph_memory(), FailsWith(ErrorCode::unavailable, "no graphs"));
  MemoryResource resource(make_pool());
  EXPECT_THAT([&] { return resource.allocate(1); },
              ::testing::ThrowsMessage<std::bad_alloc>(::testing::HasSubstr("has no addresses")));
}

}  // namespace
}  // namespace ullage::testing
