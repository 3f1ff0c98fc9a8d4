#include "process/idle_watcher.hpp"

#include <gtest/gtest.h>

#include "support/scratch_folder.hpp"
#include "support/system.hpp"

namespace ullage::detail {
namespace {

/// What a pool with 64 MiB idle still holds after one poll, on a machine of 1000 MiB.
Bytes resident_after_a_poll(Bytes available_mib) {
  testing::ScratchFolder root;
  root.write("proc/meminfo", "MemTotal: 1024000 kB\nMemAvailable: " +
                                 std::to_string(available_mib * kKiB) + " kB\n");
  // Each pool is too small to start the process's own watcher.
  std::vector<std::shared_ptr<DevicePool>> owners;
  std::vector<DevicePool*> pools;
  for (int pool = 0; pool < 8; ++pool) {
    pools.push_back(owners.emplace_back(DevicePool::create({}).value()).get());
    pools.back()->deallocate(pools.back()->allocate({8 * kMiB}).value());
  }
  EXPECT_TRUE(IdleWatcher(HostMemoryReader(root.path())).poll(pools).has_value());

  Bytes resident = 0;
  for (DevicePool* pool : pools) {
    resident += pool->statistics().resident_bytes;
  }
  return resident;
}

TEST(IdleWatcher, GivesPagesBackAsTheMachineRunsShort) {
  SKIP_UNLESS_LINUX("/proc, for a stand-in machine");
  EXPECT_EQ(resident_after_a_poll(500), 64 * kMiB);
  EXPECT_EQ(resident_after_a_poll(80), 44 * kMiB);
  EXPECT_EQ(resident_after_a_poll(10), 0U);
}

TEST(IdleWatcher, StopsWhenThereIsNothingToWatch) {
  EXPECT_FALSE(IdleWatcher().poll({}).has_value());
}

TEST(IdleDecay, NamesWhatWasIdleThroughAWholePeriod) {
  IdleDecay decay;
  const auto start = std::chrono::steady_clock::now();
  EXPECT_EQ(decay.observe(start, 500), 0U);
  EXPECT_EQ(decay.observe(start + IdleDecay::kPeriod / 2, 200), 0U);
  EXPECT_EQ(decay.observe(start + IdleDecay::kPeriod, 500), 200U);
  EXPECT_EQ(decay.observe(start + 2 * IdleDecay::kPeriod, 300), 300U);
}

}  // namespace
}  // namespace ullage::detail
