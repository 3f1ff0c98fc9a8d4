// What must hold on ROCm 5, 6 and 7 alike.

#include <cstring>
#include <thread>

#include "backend/hip/rocm.hpp"
#include "core/bytes.hpp"
#include "support/contents.hpp"
#include "support/matchers.hpp"

namespace ullage::testing {
namespace {

using detail::kGiB;
using detail::kMiB;

class OnRocm : public Rocm, public ::testing::WithParamInterface<int> {
 protected:
  static Pool pool_on(const char* device, MemoryKind kind = MemoryKind::device) {
    return Pool::create({.device = device, .kind = kind, .budget_bytes = 64 * kMiB}).value();
  }

  static Stream new_stream() {
    hipStream_t stream = nullptr;
    EXPECT_EQ(HIP(hipStreamCreateWithFlags)(&stream, hipStreamNonBlocking), hipSuccess);
    return {stream};
  }

  static hipStream_t native(Stream stream) { return static_cast<hipStream_t>(stream.handle); }

  static Block launch_on(const Pool& pool, std::size_t size, Stream stream) {
    const Block block = pool.allocate(size, stream).value();
    EXPECT_EQ(HIP(hip_double_launch)(stream.handle, block.data(), size), 0);
    return block;
  }
};

INSTANTIATE_TEST_SUITE_P(Release, OnRocm, ::testing::Values(5, 6, 7),
                         ::testing::PrintToStringParamName());

TEST_P(OnRocm, TheDeviceIsDescribedAndHasVirtualMemoryFromRocm6) {
  load(GetParam(), "other_process_bytes=1GiB,context_bytes=0");
  const Device device = Device::open("hip:1").value();
  EXPECT_EQ(device.info().model, "Strict Double 1");
  EXPECT_EQ(device.info().driver, "HIP " + std::to_string(GetParam()) + ".2");
  EXPECT_FALSE(device.info().unified);
  EXPECT_EQ(device.memory().value().total_bytes, 8 * kGiB);
  EXPECT_EQ(device.memory().value().free_bytes, 7 * kGiB);
  EXPECT_EQ(pool_on("hip:1").has_virtual_memory(), GetParam() >= 6);
}

TEST_P(OnRocm, AnApuIsKnownByItsNameWhenTheAttributeIsClear) {
  load(GetParam(), "gfx_target=110501,integrated=0");
  EXPECT_TRUE(Device::open("hip:0").value().info().unified);
}

TEST_P(OnRocm, TheThreadsDeviceIsLeftAsItWas) {
  load(GetParam());
  ASSERT_HIP(HIP(hipSetDevice)(1));
  const Pool pool = pool_on("hip:0");
  const Block block = pool.allocate(3 * kMiB).value();
  ASSERT_THAT(pool.fill(block, std::byte{4}), Succeeds());
  EXPECT_TRUE(holds(pool, block, 4));
  EXPECT_EQ(bytes_in_use(1), 0U);
  int current = -1;
  ASSERT_HIP(HIP(hipGetDevice)(&current));
  EXPECT_EQ(current, 1);
  EXPECT_EQ(current_gpu().value(), "hip:1");
}

TEST_P(OnRocm, ErrorsThatWeHandleDoNotReachTheUsersCheck) {
  load(GetParam(), "other_process_bytes=7GiB");
  const Pool pool = Pool::create({.device = "hip:0"}).value();
  EXPECT_THAT(pool.allocate(2 * kGiB), FailsWith(ErrorCode::out_of_memory, "out of memory"));
  EXPECT_EQ(HIP(hipGetLastError)(), hipSuccess);
  int no_stream = 0;
  EXPECT_THAT(pool.allocate(1, {&no_stream}),
              FailsWith(ErrorCode::invalid_argument, "not a stream"));
  EXPECT_EQ(HIP(hipGetLastError)(), hipSuccess);
}

TEST_P(OnRocm, OnlyPageableMemoryIsStaged) {
  load(GetParam());
  const Pool pool = pool_on("hip:0");
  const Pool pinned = pool_on("hip:0", MemoryKind::pinned);
  const Block block = pool.allocate(32 * kMiB).value();
  const Block host = pinned.allocate(block.size()).value();
  std::memset(host.data(), 3, host.size());
  const std::span<const std::byte> bytes(static_cast<std::byte*>(host.data()), host.size());
  const std::uint64_t by_the_probe = calls("hipMemcpyHtoDAsync");
  ASSERT_THAT(pool.upload(bytes, block), Succeeds());
  EXPECT_EQ(calls("hipMemcpyHtoDAsync"), by_the_probe + 1);
  EXPECT_TRUE(holds(pool, block, 3));

  ASSERT_THAT(pool.upload(std::vector(block.size(), std::byte{5}), block), Succeeds());
  EXPECT_GT(calls("hipMemcpyHtoDAsync"), by_the_probe + 2);
  EXPECT_TRUE(holds(pool, block, 5));
  EXPECT_EQ(HIP(hipGetLastError)(), hipSuccess);
}

TEST_P(OnRocm, AStreamWithARecycledHandleDoesNotRaceWithTheOldOne) {
  load(GetParam());
  const Pool pool = pool_on("hip:0");
  const Stream first = new_stream();
  ASSERT_THAT(pool.deallocate(launch_on(pool, 40 * kMiB, first), first), Succeeds());
  ASSERT_HIP(HIP(hipStreamDestroy)(native(first)));
  const Stream second = new_stream();
  ASSERT_EQ(second, first);
  launch_on(pool, 40 * kMiB, second);
}

TEST_P(OnRocm, AStreamWithARecycledHandleInheritsTheWaitsOfTheOldOne) {
  load(GetParam());
  const Pool pool = pool_on("hip:0");
  const HeldStream busy = pool.device().create_stream().value();
  ASSERT_THAT(pool.deallocate(launch_on(pool, 64 * kMiB, busy), busy), Succeeds());
  const Stream first = new_stream();
  launch_on(pool, 2 * kMiB, first);
  ASSERT_HIP(HIP(hipStreamDestroy)(native(first)));
  launch_on(pool, 60 * kMiB, new_stream());
}

TEST_P(OnRocm, EachThreadHasItsOwnPerThreadStream) {
  load(GetParam());
  const Pool pool = pool_on("hip:0");
  const Stream per_thread{hipStreamPerThread};
  for (int thread = 0; thread < 2; ++thread) {
    std::jthread([&] {
      EXPECT_THAT(pool.deallocate(launch_on(pool, 40 * kMiB, per_thread), per_thread), Succeeds());
    }).join();
  }
}

TEST_P(OnRocm, AnotherDevicesStreamIsRefused) {
  load(GetParam());
  EXPECT_THAT(pool_on("hip:1").allocate(1, new_stream()),
              FailsWith(ErrorCode::invalid_argument, "another device"));
}

TEST_P(OnRocm, APeerCopiesAndReaches) {
  load(GetParam());
  const Pool first = pool_on("hip:0");
  const Pool second = pool_on("hip:1");
  const Block from = first.allocate(3 * kMiB).value();
  const Block to = second.allocate(from.size()).value();
  ASSERT_THAT(first.fill(from, std::byte{6}), Succeeds());
  ASSERT_THAT(second.device().wait({}, first.device().record({}).value()), Succeeds());
  ASSERT_THAT(second.copy_from(first, from, to), Succeeds());
  EXPECT_TRUE(holds(second, to, 6));
  const std::uint64_t direct_copies = first.has_virtual_memory() ? 0 : 1;
  EXPECT_EQ(calls("hipMemcpyPeerAsync"), direct_copies);

  ASSERT_THAT(first.allow_access_from(second.device()), Succeeds());
  ASSERT_THAT(first.allow_access_from(second.device()), Succeeds());
  ASSERT_THAT(second.copy_from(first, from, to), Succeeds());
  EXPECT_EQ(calls("hipMemcpyPeerAsync"), direct_copies + 1);
  ASSERT_HIP(HIP(hipSetDevice)(1));
  EXPECT_EQ(HIP(hip_double_launch)(nullptr, from.data(), from.size()), 0);
}

TEST_P(OnRocm, AGraphAllocatesDuringItsCapture) {
  load(GetParam());
  const Pool pool = pool_on("hip:0");
  const Stream stream = new_stream();
  ASSERT_THAT(pool.deallocate(launch_on(pool, kMiB, stream), stream), Succeeds());
  const GraphMemory memory = pool.device().create_graph_memory().value();
  ASSERT_THAT(memory.begin_capture(stream), Succeeds());
  ASSERT_HIP(HIP(hipStreamBeginCapture)(native(stream), hipStreamCaptureModeGlobal));
  const Block output = pool.allocate(8 * kMiB, stream).value();
  EXPECT_THAT(pool.fill(output, std::byte{8}, stream), Succeeds());
  hipGraph_t graph = nullptr;
  ASSERT_HIP(HIP(hipStreamEndCapture)(native(stream), &graph));
  memory.end_capture();

  hipGraphExec_t runnable = nullptr;
  ASSERT_HIP(HIP(hipGraphInstantiateWithFlags)(&runnable, graph, 0));
  pool.trim();
  ASSERT_HIP(HIP(hipGraphLaunch)(runnable, native(stream)));
  EXPECT_TRUE(holds(pool, output, 8, stream));
}

TEST_F(Rocm, TheUsersOwnErrorOutlastsOurPolling) {
  load(7);
  const Device device = Device::open("hip:0").value();
  const Event event = device.record({}).value();
  HIP(hip_double_fail)("hipDeviceSynchronize", hipErrorUnknown, 0, 1);
  EXPECT_EQ(HIP(hipDeviceSynchronize)(), hipErrorUnknown);
  HIP(hip_double_fail)("hipEventQuery", hipErrorNotReady, 0, 1);
  EXPECT_FALSE(event.is_done().value());
  EXPECT_EQ(HIP(hipGetLastError)(), hipErrorUnknown);
}

TEST_F(Rocm, Error911IsNoLostDeviceAsItIsInCuda) {
  load(7);
  const Device device = Device::open("hip:0").value();
  HIP(hip_double_fail)("hipStreamSynchronize", 911, 0, 1);
  EXPECT_THAT(device.synchronize(), FailsWith(ErrorCode::system, "HIP error 911"));
  HIP(hip_double_fail)("hipStreamSynchronize", hipErrorIllegalAddress, 0, 1);
  EXPECT_THAT(device.synchronize(), FailsWith(ErrorCode::device_lost, "HIP error 700"));
}

TEST_F(Rocm, CudasStreamsEventsAndMemoryAreNotTakenForItsOwn) {
  load(7);
  const Pool amd = Pool::create({.device = "hip:0"}).value();
  const Pool nvidia = Pool::create({.device = "cuda:0"}).value();
  const Block from = nvidia.allocate(kMiB).value();
  const Block to = amd.allocate(kMiB).value();
  ASSERT_THAT(nvidia.fill(from, std::byte{2}), Succeeds());
  ASSERT_THAT(amd.device().wait({}, nvidia.device().record({}).value()), Succeeds());
  ASSERT_THAT(amd.copy_from(nvidia, from, to), Succeeds());
  EXPECT_TRUE(holds(amd, to, 2));
  EXPECT_THAT(amd.allow_access_from(nvidia.device()),
              FailsWith(ErrorCode::unavailable, "not a HIP device"));
}

TEST_F(Rocm, AnApusPoolIsPartOfWhatThisProcessHoldsOfTheHost) {
  load(7, "integrated=1");
  const Device host = Device::open("host").value();
  const Pool pool = Pool::create({.device = "hip:0", .virtual_memory = false}).value();
  const auto before = static_cast<double>(host.memory().value().rest_of_process_bytes.value());
  ASSERT_THAT(pool.allocate(512 * kMiB), Succeeds());
  const DeviceMemory after = host.memory().value();
  EXPECT_NEAR(static_cast<double>(after.rest_of_process_bytes.value()), before + 512 * kMiB,
              100 * kMiB);
  EXPECT_EQ(after.live_bytes, 0U);
}

TEST_F(Rocm, ARuntimeThatIsTooOldSaysSo) {
  load(5, "version=50120532");
  EXPECT_THAT(Device::open("hip:0"),
              FailsWith(ErrorCode::unavailable, "too old: it is HIP 5.1, and 5.2 is needed"));
}

TEST_F(Rocm, ARuntimeThatLacksAFunctionSaysWhich) {
  load(5, "version=60000000");
  EXPECT_THAT(Device::open("hip:0"), FailsWith(ErrorCode::unavailable, "HIP 6.0 lacks hipMem"));
}

TEST_F(Rocm, ARuntimeWithNoDeviceSaysSo) {
  load(7, "devices=0");
  EXPECT_THAT(Device::open("hip:0"), FailsWith(ErrorCode::unavailable, "finds no device"));
  EXPECT_EQ(HIP(hipGetLastError)(), hipSuccess);
}

}  // namespace
}  // namespace ullage::testing
