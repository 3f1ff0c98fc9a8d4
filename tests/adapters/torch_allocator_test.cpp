// The allocator under PyTorch's shim. tests/pytorch covers its features; these run under
// sanitizers.

#include <algorithm>
#include <map>
#include <random>
#include <thread>

#include "adapters/pytorch/torch_abi.hpp"
#include "backend/cuda/fixture.hpp"

extern "C" void ullage_private_set_budget(const char* device, const char* size);
extern "C" void ullage_private_follow_budgets();
extern "C" ullage::torch_abi::DeviceAllocator* ullage_private_allocator(int, std::size_t,
                                                                        std::string&);

namespace ullage::testing {
namespace {

class TorchAllocatorOnCuda : public OnCuda {
 protected:
  static constexpr PrivatePoolId kPool{1, 0};

  void SetUp() override {
    OnCuda::SetUp();
    cuda_double::configure("total_bytes=80GiB");
    std::string reason;
    allocator = ullage_private_allocator(0, 80 * kGiB, reason);
    ASSERT_NE(allocator, nullptr) << reason;
  }

  /// An allocator keeps its streams for good, but all memory must be able to go.
  void TearDown() override {
    if (!IsSkipped()) {
      allocator->empty_cache(kNoPool);
      EXPECT_THAT(cuda_double::take_violations(), IsEmpty());
      EXPECT_EQ(allocator->stats().active_blocks[0].current, 0);
      EXPECT_EQ(cuda_double::bytes_in_use(0), 0U);
    }
  }

  /// As the shim does.
  void* allocate(const torch_abi::Request& request) {
    const bool is_plain = request.pool == kNoPool;
    void* address = is_plain ? allocator->try_allocate(request.size, request.stream) : nullptr;
    torch_abi::Failure refusal;
    return address != nullptr ? address : allocator->allocate(request, refusal);
  }

  void* allocate(std::size_t size, Stream stream = {}) {
    return allocate({.size = size, .stream = stream.handle, .stream_lasts = true});
  }

  static void run_kernel(void* address, std::size_t size, Stream stream = {}) {
    ASSERT_CUDA(cuda_double::launch(native(stream), reinterpret_cast<CUdeviceptr>(address), size));
  }

  /// Frees a block of `owner` while the current device's default stream has work on it, and records
  /// nothing. The work outlasts any polling.
  void* free_under_unrecorded_work(std::size_t size, Stream owner) {
    void* address = allocate(size, owner);
    for (int kernel = 0; kernel < 100; ++kernel) {
      run_kernel(address, size);
    }
    EXPECT_TRUE(allocator->deallocate(address));
    return address;
  }

  /// Each block gets a kernel, so the double sees any reuse that comes too soon.
  void churn(unsigned seed, torch_abi::Request request, Stream reader) {
    std::mt19937 random(seed);
    std::vector<void*> live;
    for (int step = 0; step < 400; ++step) {
      request.size = 1 + random() % (random() % 4 == 0 ? 6 * kMiB : 5000);
      void* address = allocate(request);
      ASSERT_NE(address, nullptr);
      const Stream own{request.stream};
      const bool is_read_elsewhere = random() % 4 == 0;
      if (is_read_elsewhere) {
        ASSERT_CUDA(cuStreamSynchronize(native(own)));
        EXPECT_TRUE(allocator->record_stream(address, *allocator, reader.handle));
      }
      ASSERT_CUDA(cuda_double::launch(native(is_read_elsewhere ? reader : own),
                                      reinterpret_cast<CUdeviceptr>(address), request.size));
      live.push_back(address);
      if (live.size() > 12) {
        std::swap(live[random() % live.size()], live.back());
        EXPECT_TRUE(allocator->deallocate(live.back()));
        live.pop_back();
      }
      if (step % 100 == 0) {
        allocator->empty_cache(kNoPool);
      }
    }
    for (void* address : live) {
      EXPECT_TRUE(allocator->deallocate(address));
    }
  }

  torch_abi::DeviceAllocator* allocator = nullptr;
};

TEST_F(TorchAllocatorOnCuda, ThreadsAllocateWhileItIsInspected) {
  use();
  const std::array streams = {raw_stream(), raw_stream(), raw_stream(), raw_stream()};
  allocator->add_user(kPool, nullptr);
  const std::array<torch_abi::Request, 3> kinds = {{
      {.stream = streams[0]->handle, .stream_lasts = true},
      {.stream = streams[1]->handle, .stream_lasts = false},
      {.stream = streams[2]->handle, .stream_lasts = true, .pool = kPool},
  }};
  std::vector<std::jthread> threads;
  threads.reserve(kinds.size());
  for (unsigned index = 0; index < kinds.size(); ++index) {
    threads.emplace_back([&, index] {
      use();
      churn(index, kinds[index], *streams[3]);
    });
  }
  for (int look = 0; look < 100; ++look) {
    for (const torch_abi::SegmentView& segment : allocator->segments()) {
      EXPECT_EQ(segment.blocks.back().address + segment.blocks.back().size,
                segment.address + segment.size);
    }
  }
  threads.clear();
  EXPECT_EQ(allocator->stats().blocks[0].added, 1200);
  allocator->remove_user(kPool);
  // The streams end with this test, and one was promised to last.
  allocator->empty_cache(kNoPool);
}

TEST_F(TorchAllocatorOnCuda, EachOfManyBlocksIsFoundAndNoOther) {
  std::mt19937 random(1);
  std::map<void*, std::size_t> live;
  for (int step = 0; step < 20'000; ++step) {
    const std::size_t size = 1 + random() % 3000;
    ASSERT_TRUE(live.emplace(allocate({.size = size, .stream_lasts = true}), size).second);
    if (random() % 3 == 0) {
      const auto doomed = std::next(
          live.begin(), static_cast<long>(random() % std::min<std::size_t>(live.size(), 50)));
      ASSERT_TRUE(allocator->deallocate(doomed->first));
      ASSERT_FALSE(allocator->deallocate(doomed->first));
      live.erase(doomed);
    }
  }
  for (const auto& [address, size] : live) {
    ASSERT_EQ(allocator->usage(address).block, detail::round_up(size, 512));
    ASSERT_FALSE(allocator->deallocate(static_cast<char*>(address) + 256));
    ASSERT_TRUE(allocator->deallocate(address));
  }
}

TEST_F(TorchAllocatorOnCuda, OnSlabsBlocksAreCountedInPytorchsUnitsToo) {
  cuda_double::configure("broken_virtual_memory=1");
  void* address = allocate({.size = 100, .stream_lasts = true});
  EXPECT_EQ(allocator->usage(address).block, 512U);
  EXPECT_EQ(allocator->stats().bytes[0].current, 512);
  EXPECT_TRUE(allocator->deallocate(address));
}

TEST_F(TorchAllocatorOnCuda, AStreamKeepsItsFreedPagesWhileThereIsRoom) {
  use();
  const AnyStream side = raw_stream();
  void* freed = free_under_unrecorded_work(64 * kMiB, *side);
  ASSERT_CUDA(cuStreamSynchronize(native(*side)));
  const std::uint64_t unmaps = cuda_double::calls("cuMemUnmap");

  EXPECT_TRUE(allocator->deallocate(allocate(256 * kMiB)));
  EXPECT_EQ(cuda_double::calls("cuMemUnmap"), unmaps);
  EXPECT_EQ(cuda_double::calls("cuCtxSynchronize"), 0U);
  EXPECT_EQ(allocate(64 * kMiB, *side), freed);
  EXPECT_TRUE(allocator->deallocate(freed));
}

TEST_F(TorchAllocatorOnCuda, AShortageWaitsForTheDeviceBeforePagesMove) {
  use();
  const AnyStream side = raw_stream();
  allocator->set_limit(100 * kMiB);
  free_under_unrecorded_work(64 * kMiB, *side);
  void* large = allocate(90 * kMiB);
  ASSERT_NE(large, nullptr);
  EXPECT_EQ(cuda_double::calls("cuCtxSynchronize"), 1U);
  EXPECT_TRUE(allocator->deallocate(large));
}

TEST_F(TorchAllocatorOnCuda, BorrowedSpaceIsNotReusedUnderUnrecordedWork) {
  use();
  const AnyStream lender = raw_stream();
  const AnyStream borrower = raw_stream();
  allocator->set_limit(2 * kMiB);
  void* pin = allocate(1000, *lender);
  free_under_unrecorded_work(kMiB, *borrower);
  ASSERT_CUDA(cuStreamSynchronize(native(*borrower)));

  void* again = allocate(kMiB, *lender);
  ASSERT_NE(again, nullptr);
  EXPECT_EQ(cuda_double::pending_work(nullptr), 0U);
  EXPECT_TRUE(allocator->deallocate(again));
  EXPECT_TRUE(allocator->deallocate(pin));
}

TEST_F(TorchAllocatorOnCuda, EmptyingTheCacheWaitsForAPeerThatHasAccess) {
  ASSERT_EQ(allocator->allow_access_from(1), "");
  use(1);
  free_under_unrecorded_work(4 * kMiB, {});
  allocator->empty_cache(kNoPool);
  EXPECT_EQ(cuda_double::pending_work(nullptr), 0U);

  void* in_segment = allocate({.size = kMiB, .stream_lasts = false});
  run_kernel(in_segment, kMiB);
  EXPECT_TRUE(allocator->deallocate(in_segment));
}

TEST_F(TorchAllocatorOnCuda, EmptyingAnEmptyCacheWaitsForNothing) {
  void* kept = allocate(100);
  EXPECT_TRUE(allocator->deallocate(allocate(100)));
  allocator->empty_cache(kNoPool);
  EXPECT_EQ(cuda_double::calls("cuCtxSynchronize"), 0U);
  EXPECT_TRUE(allocator->deallocate(kept));
}

TEST_F(TorchAllocatorOnCuda, TheWatcherLeavesALowerBudgetToTheNextAllocation) {
  use();
  free_under_unrecorded_work(kGiB, {});
  const auto disturbances = [] {
    return cuda_double::calls("cuEventRecord") + cuda_double::calls("cuEventSynchronize") +
           cuda_double::calls("cuCtxSynchronize") + cuda_double::calls("cuMemUnmap");
  };
  const std::uint64_t before = disturbances();
  ullage_private_set_budget("", "512MiB");
  std::jthread(ullage_private_follow_budgets).join();
  EXPECT_EQ(disturbances(), before);

  EXPECT_EQ(allocate(512 * kMiB), nullptr);
  EXPECT_EQ(cuda_double::bytes_in_use(0), 0U);
}

TEST_F(TorchAllocatorOnCuda, ARequestThatCannotFitLeavesTheDeviceAndTheCacheAlone) {
  use();
  void* held = allocate(40 * kGiB);
  const std::array streams = {raw_stream(), raw_stream(), raw_stream()};
  for (const AnyStream& stream : streams) {
    free_under_unrecorded_work(kGiB, *stream);
  }
  const std::uint64_t calls = cuda_double::calls();
  EXPECT_EQ(allocate(50 * kGiB), nullptr);
  EXPECT_LT(cuda_double::calls() - calls, 40U);
  EXPECT_EQ(cuda_double::peak_bytes_in_use(0), 43 * kGiB);

  void* rest = allocate(39 * kGiB);
  ASSERT_NE(rest, nullptr);
  EXPECT_TRUE(allocator->deallocate(rest));
  EXPECT_TRUE(allocator->deallocate(held));
}

TEST_F(TorchAllocatorOnCuda, OnlyEachStreamsOldestUnfinishedEventIsAskedAbout) {
  use();
  const AnyStream reader = raw_stream();
  std::array<void*, 50> blocks{};
  std::ranges::generate(blocks, [this] { return allocate(kMiB); });
  for (int kernel = 0; kernel < 30; ++kernel) {
    run_kernel(blocks[0], kMiB, *reader);
  }
  for (void* address : blocks) {
    EXPECT_TRUE(allocator->record_stream(address, *allocator, reader->handle));
    EXPECT_TRUE(allocator->deallocate(address));
  }
  const std::uint64_t queries = cuda_double::calls("cuEventQuery");
  EXPECT_EQ(allocator->stats().active_blocks[0].current, 50);
  EXPECT_EQ(cuda_double::calls("cuEventQuery") - queries, 1U);
}

TEST_F(TorchAllocatorOnCuda, ADriversFaultIsNotCalledOutOfMemory) {
  allocator->prepare();
  cuda_double::fail("cuMemCreate", CUDA_ERROR_NOT_PERMITTED);
  torch_abi::Failure refusal;
  EXPECT_EQ(allocator->allocate({.size = kMiB, .stream_lasts = true}, refusal), nullptr);
  EXPECT_FALSE(refusal.is_out_of_memory);
  EXPECT_THAT(refusal.cause_and_cure, HasSubstr("cuMemCreate failed"));
  EXPECT_TRUE(allocator->deallocate(allocate({.size = kMiB, .stream_lasts = true})));
}

}  // namespace
}  // namespace ullage::testing
