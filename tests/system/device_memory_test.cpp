#include "system/device_memory.hpp"

#include <gtest/gtest.h>

#include "support/scratch_folder.hpp"
#include "support/system.hpp"

namespace ullage::detail {
namespace {

/// A 64 GiB machine with 1 GiB unused, and 49 GiB more in the page cache.
class BusyMachine {
 public:
  BusyMachine() {
    root_.write("proc/meminfo",
                "MemTotal:       67108864 kB\nMemFree:         1048576 kB\n"
                "MemAvailable:   52428800 kB\nCached:         51380224 kB\n");
  }

  /// The process's own group has no limit. Its parent has 2 GiB, and uses 1.5, of which 0.5 is
  /// cache.
  void add_container() {
    root_.write("proc/self/cgroup", "0::/pod/job\n");
    root_.write("proc/self/mountinfo", "30 1 0:26 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n");
    root_.write("sys/fs/cgroup/pod/job/memory.max", "max\n");
    root_.write("sys/fs/cgroup/pod/memory.max", "2147483648\n");
    root_.write("sys/fs/cgroup/pod/memory.current", "1610612736\n");
    root_.write("sys/fs/cgroup/pod/memory.stat", "active_file 0\ninactive_file 536870912\n");
  }

  [[nodiscard]] std::optional<HostMemory> read() const {
    return HostMemoryReader(root_.path()).read();
  }

 private:
  testing::ScratchFolder root_;
};

TEST(DeviceMemoryFigures, TheHostInAContainerHasItsParentsLimit) {
  SKIP_UNLESS_LINUX("/proc, for a stand-in machine");
  BusyMachine machine;
  machine.add_container();
  const DeviceMemory memory =
      account_for({.total = kUnlimited, .this_process = 768 * kMiB},
                  {.live = 300 * kMiB, .resident = 512 * kMiB}, machine.read());
  EXPECT_EQ(memory.total_bytes, 2 * kGiB);
  EXPECT_EQ(memory.live_bytes, 300 * kMiB);
  EXPECT_EQ(memory.idle_bytes, 212 * kMiB);
  EXPECT_EQ(memory.rest_of_process_bytes, 256 * kMiB);
  EXPECT_EQ(memory.other_processes_bytes, 256 * kMiB);
  EXPECT_EQ(memory.free_bytes, kGiB);
}

TEST(DeviceMemoryFigures, OnUnifiedMemoryThePageCacheIsFreeWhateverTheDriverSays) {
  SKIP_UNLESS_LINUX("/proc, for a stand-in machine");
  BusyMachine machine;
  const DriverFigures driver{.total = 64 * kGiB, .free = kGiB, .this_process = 5 * kGiB};
  const DeviceMemory memory =
      account_for(driver, {.live = 3 * kGiB, .resident = 4 * kGiB}, machine.read());
  EXPECT_EQ(memory.total_bytes, 64 * kGiB);
  EXPECT_EQ(memory.rest_of_process_bytes, kGiB);
  EXPECT_EQ(memory.other_processes_bytes, 9 * kGiB);
  EXPECT_EQ(memory.free_bytes, 50 * kGiB);

  machine.add_container();
  const DeviceMemory contained = account_for({64 * kGiB, kGiB / 4}, {}, machine.read());
  EXPECT_EQ(contained.total_bytes, 2 * kGiB);
  EXPECT_EQ(contained.free_bytes, kGiB);
  EXPECT_EQ(contained.other_processes_bytes, std::nullopt);
}

TEST(DeviceMemoryFigures, ASmallUnifiedDeviceHasNoMoreFreeThanWeLeaveOfIt) {
  SKIP_UNLESS_LINUX("/proc, for a stand-in machine");
  const DeviceMemory memory =
      account_for({.total = 8 * kGiB}, {.resident = 3 * kGiB}, BusyMachine().read());
  EXPECT_EQ(memory.free_bytes, 5 * kGiB);
}

TEST(DeviceMemoryFigures, PagesThatWereNeverTouchedAreNotFree) {
  SKIP_UNLESS_LINUX("/proc, for a stand-in machine");
  const DeviceMemory memory = account_for(
      {.total = kUnlimited, .this_process = 11 * kGiB},
      {.live = 10 * kGiB, .resident = 10 * kGiB, .untouched = 10 * kGiB}, BusyMachine().read());
  EXPECT_EQ(memory.free_bytes, 40 * kGiB);
  EXPECT_EQ(memory.other_processes_bytes, 13 * kGiB);
}

TEST(DeviceMemoryFigures, AFigureBelowOurOwnPoolsIsNotOurs) {
  const DeviceMemory memory = account_for({8 * kGiB, kGiB, kGiB}, {.resident = 2 * kGiB}, {});
  EXPECT_EQ(memory.rest_of_process_bytes, std::nullopt);
  EXPECT_EQ(memory.other_processes_bytes, std::nullopt);
  EXPECT_EQ(memory.free_bytes, kGiB);
}

}  // namespace
}  // namespace ullage::detail
