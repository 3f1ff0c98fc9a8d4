// The heap under PyTorch's shim. tests/pytorch covers its features; these run under sanitizers.

#include <algorithm>
#include <map>
#include <random>
#include <thread>

#include "backend/cuda/fixture.hpp"
#include "framework/tensor_heap.hpp"

extern "C" void ullage_private_set_budget(const char* device, const char* size);
extern "C" void ullage_private_follow_budgets();
extern "C" ullage::framework::TensorHeap* ullage_private_heap(int, std::size_t, std::string&);

namespace ullage::testing {
namespace {

class HeapOnCuda : public OnCuda {
 protected:
  static constexpr framework::PoolId kPool{1, 0};

  void SetUp() override {
    OnCuda::SetUp();
    cuda_double::configure("total_bytes=80GiB");
    std::string reason;
    heap = ullage_private_heap(0, 80 * kGiB, reason);
    ASSERT_NE(heap, nullptr) << reason;
  }

  /// A heap keeps its streams for good, but all memory must be able to go.
  void TearDown() override {
    if (!IsSkipped()) {
      heap->empty_cache(framework::kNoPool);
      EXPECT_THAT(cuda_double::take_violations(), IsEmpty());
      EXPECT_EQ(heap->figures().active_blocks[0].current, 0);
      EXPECT_EQ(cuda_double::bytes_in_use(0), 0U);
    }
  }

  /// As the shim does.
  void* allocate(const framework::HeapRequest& request) {
    const bool is_plain = request.pool == framework::kNoPool;
    void* address = is_plain ? heap->allocate_quickly(request.size, request.stream) : nullptr;
    framework::HeapRefusal refusal;
    return address != nullptr ? address : heap->allocate(request, refusal);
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
    EXPECT_TRUE(heap->deallocate(address));
    return address;
  }

  /// Each block gets a kernel, so the double sees any reuse that comes too soon.
  void churn(unsigned seed, framework::HeapRequest request, Stream reader) {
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
        EXPECT_TRUE(heap->record_stream(address, *heap, reader.handle));
      }
      ASSERT_CUDA(cuda_double::launch(native(is_read_elsewhere ? reader : own),
                                      reinterpret_cast<CUdeviceptr>(address), request.size));
      live.push_back(address);
      if (live.size() > 12) {
        std::swap(live[random() % live.size()], live.back());
        EXPECT_TRUE(heap->deallocate(live.back()));
        live.pop_back();
      }
      if (step % 100 == 0) {
        heap->empty_cache(framework::kNoPool);
      }
    }
    for (void* address : live) {
      EXPECT_TRUE(heap->deallocate(address));
    }
  }

  framework::TensorHeap* heap = nullptr;
};

TEST_F(HeapOnCuda, ThreadsShareItWhileItIsInspected) {
  use();
  const std::array streams = {raw_stream(), raw_stream(), raw_stream(), raw_stream()};
  heap->add_user(kPool, nullptr);
  const std::array<framework::HeapRequest, 3> kinds = {{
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
    for (const framework::SegmentView& segment : heap->segments()) {
      EXPECT_EQ(segment.blocks.back().address + segment.blocks.back().size,
                segment.address + segment.size);
    }
  }
  threads.clear();
  EXPECT_EQ(heap->figures().blocks[0].added, 1200);
  heap->remove_user(kPool);
  // The streams end with this test, and one was promised to last.
  heap->empty_cache(framework::kNoPool);
}

TEST_F(HeapOnCuda, ItFindsEachOfManyBlocksAndNoOther) {
  std::mt19937 random(1);
  std::map<void*, std::size_t> live;
  for (int step = 0; step < 20'000; ++step) {
    const std::size_t size = 1 + random() % 3000;
    ASSERT_TRUE(live.emplace(allocate({.size = size, .stream_lasts = true}), size).second);
    if (random() % 3 == 0) {
      const auto doomed = std::next(
          live.begin(), static_cast<long>(random() % std::min<std::size_t>(live.size(), 50)));
      ASSERT_TRUE(heap->deallocate(doomed->first));
      ASSERT_FALSE(heap->deallocate(doomed->first));
      live.erase(doomed);
    }
  }
  for (const auto& [address, size] : live) {
    ASSERT_EQ(heap->usage(address).block, detail::round_up(size, framework::kGranule));
    ASSERT_FALSE(heap->deallocate(static_cast<char*>(address) + 256));
    ASSERT_TRUE(heap->deallocate(address));
  }
}

TEST_F(HeapOnCuda, AStreamKeepsItsFreedPagesWhileThereIsRoom) {
  use();
  const AnyStream side = raw_stream();
  void* freed = free_under_unrecorded_work(64 * kMiB, *side);
  ASSERT_CUDA(cuStreamSynchronize(native(*side)));
  const std::uint64_t unmaps = cuda_double::calls("cuMemUnmap");

  EXPECT_TRUE(heap->deallocate(allocate(256 * kMiB)));
  EXPECT_EQ(cuda_double::calls("cuMemUnmap"), unmaps);
  EXPECT_EQ(cuda_double::calls("cuCtxSynchronize"), 0U);
  EXPECT_EQ(allocate(64 * kMiB, *side), freed);
  EXPECT_TRUE(heap->deallocate(freed));
}

TEST_F(HeapOnCuda, AShortageWaitsForTheDeviceBeforePagesMove) {
  use();
  const AnyStream side = raw_stream();
  heap->set_limit(100 * kMiB);
  free_under_unrecorded_work(64 * kMiB, *side);
  void* large = allocate(90 * kMiB);
  ASSERT_NE(large, nullptr);
  EXPECT_EQ(cuda_double::calls("cuCtxSynchronize"), 1U);
  EXPECT_TRUE(heap->deallocate(large));
}

TEST_F(HeapOnCuda, BorrowedSpaceIsNotReusedUnderUnrecordedWork) {
  use();
  const AnyStream lender = raw_stream();
  const AnyStream borrower = raw_stream();
  heap->set_limit(2 * kMiB);
  void* pin = allocate(1000, *lender);
  free_under_unrecorded_work(kMiB, *borrower);
  ASSERT_CUDA(cuStreamSynchronize(native(*borrower)));

  void* again = allocate(kMiB, *lender);
  ASSERT_NE(again, nullptr);
  EXPECT_EQ(cuda_double::pending_work(nullptr), 0U);
  EXPECT_TRUE(heap->deallocate(again));
  EXPECT_TRUE(heap->deallocate(pin));
}

TEST_F(HeapOnCuda, EmptyingTheCacheWaitsForAPeerThatHasAccess) {
  ASSERT_EQ(heap->allow_access_from(1), "");
  use(1);
  free_under_unrecorded_work(4 * kMiB, {});
  heap->empty_cache(framework::kNoPool);
  EXPECT_EQ(cuda_double::pending_work(nullptr), 0U);

  void* in_segment = allocate({.size = kMiB, .stream_lasts = false});
  run_kernel(in_segment, kMiB);
  EXPECT_TRUE(heap->deallocate(in_segment));
}

TEST_F(HeapOnCuda, EmptyingAnEmptyCacheWaitsForNothing) {
  void* kept = allocate(100);
  EXPECT_TRUE(heap->deallocate(allocate(100)));
  heap->empty_cache(framework::kNoPool);
  EXPECT_EQ(cuda_double::calls("cuCtxSynchronize"), 0U);
  EXPECT_TRUE(heap->deallocate(kept));
}

TEST_F(HeapOnCuda, TheWatcherLeavesALowerBudgetToTheNextAllocation) {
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

TEST_F(HeapOnCuda, ARequestThatCannotFitLeavesTheDeviceAndTheCacheAlone) {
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
  EXPECT_TRUE(heap->deallocate(rest));
  EXPECT_TRUE(heap->deallocate(held));
}

TEST_F(HeapOnCuda, OnlyEachStreamsOldestUnfinishedEventIsAskedAbout) {
  use();
  const AnyStream reader = raw_stream();
  std::array<void*, 50> blocks{};
  std::ranges::generate(blocks, [this] { return allocate(kMiB); });
  for (int kernel = 0; kernel < 30; ++kernel) {
    run_kernel(blocks[0], kMiB, *reader);
  }
  for (void* address : blocks) {
    EXPECT_TRUE(heap->record_stream(address, *heap, reader->handle));
    EXPECT_TRUE(heap->deallocate(address));
  }
  const std::uint64_t queries = cuda_double::calls("cuEventQuery");
  EXPECT_EQ(heap->figures().active_blocks[0].current, 50);
  EXPECT_EQ(cuda_double::calls("cuEventQuery") - queries, 1U);
}

TEST_F(HeapOnCuda, ADriversFaultIsNotCalledOutOfMemory) {
  heap->prepare();
  cuda_double::fail("cuMemCreate", CUDA_ERROR_NOT_PERMITTED);
  framework::HeapRefusal refusal;
  EXPECT_EQ(heap->allocate({.size = kMiB, .stream_lasts = true}, refusal), nullptr);
  EXPECT_FALSE(refusal.is_out_of_memory);
  EXPECT_THAT(refusal.cause_and_cure, HasSubstr("cuMemCreate failed"));
  EXPECT_TRUE(heap->deallocate(allocate({.size = kMiB, .stream_lasts = true})));
}

}  // namespace
}  // namespace ullage::testing
