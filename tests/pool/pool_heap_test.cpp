#include <cstdlib>
#include <new>

#include "backend/host/host_backend.hpp"
#include "pool/pool_core.hpp"
#include "support/busy_history.hpp"
#include "support/matchers.hpp"

namespace {

/// How many more heap allocations succeed, or -1 for all of them.
long heap_allocations_left = -1;
long heap_allocations = 0;

void* allocate_or_null(std::size_t size, std::size_t alignment) noexcept {
  if (heap_allocations_left == 0) {
    return nullptr;
  }
  heap_allocations_left -= heap_allocations_left > 0 ? 1 : 0;
  ++heap_allocations;
  return std::aligned_alloc(alignment, ullage::detail::round_up(size + 1, alignment));
}

void* allocate_or_throw(std::size_t size, std::size_t alignment) {
  void* memory = allocate_or_null(size, alignment);
  if (memory == nullptr) {
    throw std::bad_alloc();
  }
  return memory;
}

}  // namespace

// The compiler must not see through these, or it takes malloc and delete for a mismatch.
[[gnu::noinline]] void* operator new(std::size_t size) {
  return allocate_or_throw(size, alignof(std::max_align_t));
}
[[gnu::noinline]] void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return allocate_or_null(size, alignof(std::max_align_t));
}
[[gnu::noinline]] void* operator new(std::size_t size, std::align_val_t alignment) {
  return allocate_or_throw(size, static_cast<std::size_t>(alignment));
}
[[gnu::noinline]] void operator delete(void* memory) noexcept {
  std::free(memory);
}
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*size*/) noexcept {
  std::free(memory);
}
[[gnu::noinline]] void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept {
  std::free(memory);
}
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*size*/,
                                       std::align_val_t /*alignment*/) noexcept {
  std::free(memory);
}

namespace ullage::detail {
namespace {

/// Plays the history, and frees what is left. `blocks` is empty, with room for them all.
void play(PoolCore& pool, std::vector<Block>& blocks, bool trims) {
  const auto allocate = [&](Bytes size) {
    if (const Result<Block, Refusal> block = pool.allocate({size})) {
      static_cast<char*>(block->data())[size - 1] = 1;
      blocks.push_back(*block);
    }
  };
  const auto free = [&](std::size_t choice) {
    if (!blocks.empty()) {
      std::swap(blocks[choice % blocks.size()], blocks.back());
      pool.deallocate(blocks.back());
      blocks.pop_back();
    }
  };
  testing::play_busy_history(allocate, free, [&] { return trims ? pool.idle().trim() : 0; });
  while (!blocks.empty()) {
    free(0);
  }
}

std::vector<Block> room_for_blocks() {
  std::vector<Block> blocks;
  blocks.reserve(100);
  return blocks;
}

TEST(PoolHeap, AWarmPoolUsesNeitherTheHeapNorTheDriver) {
  HostBackend backend;
  PoolCore pool(backend);
  std::vector<Block> blocks = room_for_blocks();
  const Block large = pool.allocate({256 * kMiB}).value();
  while (blocks.size() < 32) {
    blocks.push_back(pool.allocate({kMiB}).value());
  }
  pool.deallocate(large);
  for (; !blocks.empty(); blocks.pop_back()) {
    pool.deallocate(blocks.back());
  }

  const std::uint64_t driver_calls = pool.statistics().driver_calls;
  const long before = heap_allocations;
  play(pool, blocks, /*trims=*/false);
  EXPECT_EQ(heap_allocations, before);
  EXPECT_EQ(pool.statistics().driver_calls, driver_calls);
}

TEST(PoolHeap, RunningOutOfHeapAtAnyPointLeavesThePoolWhole) {
  std::vector<Block> blocks = room_for_blocks();
  long allowed = 0;
  for (bool ran_out = true; ran_out; ++allowed) {
    HostBackend backend({.huge_pages = false});
    PoolCore pool(backend, {.budget = {testing::kBusyBudget}});
    heap_allocations_left = allowed;
    play(pool, blocks, /*trims=*/true);
    ran_out = std::exchange(heap_allocations_left, -1) == 0;

    ASSERT_THAT(pool.inspect().check_invariants(), Succeeds()) << allowed;
    ASSERT_TRUE(pool.allocate({testing::kBusyBudget}).ok()) << allowed;
  }
  EXPECT_GT(allowed, 100);
}

}  // namespace
}  // namespace ullage::detail
