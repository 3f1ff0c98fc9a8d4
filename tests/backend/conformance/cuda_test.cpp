// What only CUDA has, in a form that also runs on hardware.

#include <unistd.h>

#include <cstring>

#include "backend/conformance/cuda_driver.hpp"
#include "backend/conformance/fixture.hpp"

namespace ullage::testing {
namespace {

class CudaConformance : public Conformance {};

INSTANTIATE_TEST_SUITE_P(On, CudaConformance,
                         ::testing::Values(Subject{"cuda_pages", "cuda:0", true},
                                           Subject{"cuda_slabs", "cuda:0", false}),
                         ::testing::PrintToStringParamName());

TEST_P(CudaConformance, TheCallersStreamsMayBeDestroyedWithWorkQueued) {
  for (int round = 0; round < 20; ++round) {
    CUstream own = nullptr;
    ASSERT_EQ(call_in(device, CUDA(cuStreamCreate), &own, CU_STREAM_NON_BLOCKING), CUDA_SUCCESS);
    ASSERT_THAT(pool.deallocate(allocate_and_write(40 * kMiB, round, {own}), {own}), Succeeds());
    ASSERT_EQ(call_in(device, CUDA(cuStreamDestroy), own), CUDA_SUCCESS);
  }
  const Stream per_thread{CU_STREAM_PER_THREAD};
  EXPECT_TRUE(holds(pool, allocate_and_write(40 * kMiB, 50, per_thread), 50, per_thread));
}

TEST_P(CudaConformance, AGraphAllocatesDuringCaptureAndRunsLater) {
  auto* native = static_cast<CUstream>(stream.handle());
  const Block input = pool.allocate(8 * kMiB, stream).value();
  const GraphMemory memory = device.create_graph_memory().value();
  ASSERT_THAT(memory.begin_capture(stream), Succeeds());
  ASSERT_EQ(call_in(device, CUDA(cuStreamBeginCapture), native, CU_STREAM_CAPTURE_MODE_GLOBAL),
            CUDA_SUCCESS);
  const Block scratch = pool.allocate(input.size(), stream).value();
  const Block output = pool.allocate(input.size(), stream).value();
  EXPECT_THAT(pool.copy(input, scratch, stream), Succeeds());
  EXPECT_THAT(pool.copy(scratch, output, stream), Succeeds());
  EXPECT_THAT(pool.deallocate(scratch, stream), Succeeds());
  CUgraph graph = nullptr;
  ASSERT_EQ(call_in(device, CUDA(cuStreamEndCapture), native, &graph), CUDA_SUCCESS);
  memory.end_capture();

  CUgraphExec runnable = nullptr;
  ASSERT_EQ(call_in(device, CUDA(cuGraphInstantiateWithFlags), &runnable, graph, 0), CUDA_SUCCESS);
  for (int round = 1; round <= 3; ++round) {
    pool.trim();
    const Block bystander = allocate_and_write(input.size(), 50, stream);
    ASSERT_THAT(write(pool, input, round, stream), Succeeds());
    ASSERT_EQ(call_in(device, CUDA(cuGraphLaunch), runnable, native), CUDA_SUCCESS);
    EXPECT_TRUE(holds(pool, output, round, stream));
    EXPECT_TRUE(holds(pool, bystander, 50, stream));
  }
  call_in(device, CUDA(cuGraphExecDestroy), runnable);
  call_in(device, CUDA(cuGraphDestroy), graph);
}

TEST_P(CudaConformance, ManagedMemoryIsTheHostsToo) {
  const Pool managed = Pool::create({.device = "cuda:0", .kind = MemoryKind::managed}).value();
  const Block block = managed.allocate(3 * kMiB).value();
  std::memset(block.data(), 1, block.size());
  const Block copy = pool.allocate(block.size(), stream).value();
  ASSERT_THAT(pool.copy_from(managed, block, copy, stream), Succeeds());
  EXPECT_TRUE(holds(pool, copy, 1, stream));
}

TEST_P(CudaConformance, AnImporterSeesASharedBlock) {
  const Pool shareable = Pool::create({.device = "cuda:0", .kind = MemoryKind::shareable}).value();
  ASSERT_THAT(shareable.allocate(1000), Succeeds());
  const Block block = shareable.allocate(1000).value();
  ASSERT_THAT(shareable.fill(block, std::byte{9}), Succeeds());
  ASSERT_THAT(device.synchronize(), Succeeds());
  const SharedMemory shared = shareable.share(block).value();

  CUmemGenericAllocationHandle handle = 0;
  CUdeviceptr address = 0;
  CUmemAccessDesc access{};
  access.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  access.flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver's way to pass a descriptor.
  void* descriptor = reinterpret_cast<void*>(std::intptr_t{shared.descriptor});
  ASSERT_EQ(call_in(device, CUDA(cuMemImportFromShareableHandle), &handle, descriptor,
                    CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR),
            CUDA_SUCCESS);
  ASSERT_EQ(call_in(device, CUDA(cuMemAddressReserve), &address, shared.size, 0, 0, 0),
            CUDA_SUCCESS);
  ASSERT_EQ(call_in(device, CUDA(cuMemMap), address, shared.size, 0, handle, 0), CUDA_SUCCESS);
  ASSERT_EQ(call_in(device, CUDA(cuMemSetAccess), address, shared.size, &access, 1), CUDA_SUCCESS);
  std::byte seen{};
  EXPECT_EQ(call_in(device, CUDA(cuMemcpyDtoHAsync), &seen, address + shared.offset, 1, nullptr),
            CUDA_SUCCESS);
  EXPECT_THAT(device.synchronize(), Succeeds());
  EXPECT_EQ(seen, std::byte{9});
  call_in(device, CUDA(cuMemUnmap), address, shared.size);
  call_in(device, CUDA(cuMemRelease), handle);
  call_in(device, CUDA(cuMemAddressFree), address, shared.size);
  ::close(shared.descriptor);
}

TEST_P(CudaConformance, ASecondDeviceCopiesFromTheFirst) {
  const Result<Pool> second = Pool::create({.device = "cuda:1"});
  if (!second) {
    GTEST_SKIP() << second.error().what();
  }
  const Block from = allocate_and_write(5 * kMiB, 1, stream);
  const Block to = second->allocate(from.size()).value();
  ASSERT_THAT(second->device().wait({}, device.record(stream).value()), Succeeds());
  ASSERT_THAT(second->copy_from(pool, from, to), Succeeds());
  EXPECT_TRUE(holds(*second, to, 1));
}

}  // namespace
}  // namespace ullage::testing
