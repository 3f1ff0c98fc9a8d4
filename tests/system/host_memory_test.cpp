#include "system/host_memory.hpp"

#include <gtest/gtest.h>

#include "support/scratch_folder.hpp"
#include "support/system.hpp"

namespace ullage::detail {
namespace {

constexpr const char* kV2Mount = "30 25 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n";

/// A 64 GiB machine with 60 GiB available.
class HostMemoryTest : public ::testing::Test {
 protected:
  HostMemoryTest() {
    root.write("proc/meminfo",
               "MemTotal:       67108864 kB\nMemFree:  1000 kB\nMemAvailable:   62914560 kB\n");
  }

  void SetUp() override { SKIP_UNLESS_LINUX("/proc and cgroups"); }

  void join(const std::string& membership, const std::string& mounts) {
    root.write("proc/self/cgroup", membership);
    root.write("proc/self/mountinfo", "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n" + mounts);
  }

  void set(const std::string& file, Bytes size) {
    root.write("sys/fs/cgroup/" + file, std::to_string(size) + "\n");
  }

  [[nodiscard]] HostMemory read() const { return HostMemoryReader(root.path()).read().value(); }

  testing::ScratchFolder root;
};

TEST_F(HostMemoryTest, WithNoCgroupItIsTheMachines) {
  EXPECT_EQ(read().total, 64 * kGiB);
  EXPECT_EQ(read().available, 60 * kGiB);
  EXPECT_EQ(read().container_limit, std::nullopt);
}

TEST_F(HostMemoryTest, MemoryHighIsALimitAndReclaimableSlabIsRoom) {
  join("0::/\n", kV2Mount);
  set("memory.max", 8 * kGiB);
  set("memory.high", 4 * kGiB);
  set("memory.current", 3 * kGiB);
  root.write("sys/fs/cgroup/memory.stat", "slab_reclaimable " + std::to_string(2 * kGiB) + "\n");
  EXPECT_EQ(read().container_limit, 4 * kGiB);
  EXPECT_EQ(read().available, 3 * kGiB);
}

TEST_F(HostMemoryTest, OfferedPagesAreNotRoomSinceTheyMayBeInUseAgain) {
  root.write("proc/meminfo",
             "MemTotal: 8388608 kB\nMemAvailable: 6291456 kB\nCached: 1048576 kB\n"
             "Inactive(file): 3145728 kB\n");
  EXPECT_EQ(read().available, 4 * kGiB);

  join("0::/\n", kV2Mount);
  set("memory.max", 4 * kGiB);
  set("memory.current", 3 * kGiB);
  root.write("sys/fs/cgroup/memory.stat", "file 1073741824\ninactive_file 3221225472\n");
  EXPECT_EQ(read().available, 2 * kGiB);
}

TEST_F(HostMemoryTest, TheTightestV2AncestorWins) {
  join("0::/pods/job/step\n", kV2Mount);
  set("pods/memory.max", 2 * kGiB);
  set("pods/memory.current", kGiB);
  root.write("sys/fs/cgroup/pods/memory.stat",
             "anon 1\ninactive_file 268435456\nactive_file 268435456\n");
  set("pods/job/memory.max", 8 * kGiB);
  root.write("sys/fs/cgroup/pods/job/step/memory.max", "max\n");

  EXPECT_EQ(read().total, 2 * kGiB);
  EXPECT_EQ(read().container_limit, 2 * kGiB);
  EXPECT_EQ(read().available, 1536 * kMiB);
}

TEST_F(HostMemoryTest, ALooserAncestorCanStillHaveTheLeastRoom) {
  join("0::/pods/job\n", kV2Mount);
  set("pods/memory.max", 8 * kGiB);
  set("pods/memory.current", 7 * kGiB);
  set("pods/job/memory.max", 4 * kGiB);
  set("pods/job/memory.current", kGiB);

  EXPECT_EQ(read().total, 4 * kGiB);
  EXPECT_EQ(read().available, kGiB);
}

TEST_F(HostMemoryTest, TheTightestV1AncestorWinsOnAHybridSystem) {
  join("5:cpu,cpuacct:/other\n4:memory:/slurm/job:7\n0::/\n",
       "31 25 0:27 / /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
       "32 25 0:28 / /sys/fs/cgroup/my\\040memory rw - cgroup cgroup rw,memory\n"
       "33 25 0:29 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n");
  set("my memory/memory.limit_in_bytes", 9223372036854771712);
  set("my memory/slurm/memory.limit_in_bytes", 16 * kGiB);
  set("my memory/slurm/job:7/memory.limit_in_bytes", 3 * kGiB);
  set("my memory/slurm/job:7/memory.usage_in_bytes", 2 * kGiB);
  root.write("sys/fs/cgroup/my memory/slurm/job:7/memory.stat",
             "inactive_file 5\ntotal_inactive_file 1073741824\n");

  EXPECT_EQ(read().total, 3 * kGiB);
  EXPECT_EQ(read().available, 2 * kGiB);
}

TEST_F(HostMemoryTest, AContainerSeesOnlyItsOwnSubtreeButStillItsAncestorsLimit) {
  join("4:memory:/docker/abc\n",
       "32 25 0:28 /docker/abc /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n");
  set("memory/memory.limit_in_bytes", 4 * kGiB);
  EXPECT_EQ(read().total, 4 * kGiB);

  root.write("sys/fs/cgroup/memory/memory.stat", "hierarchical_memory_limit 1073741824\n");
  EXPECT_EQ(read().total, kGiB);
}

TEST_F(HostMemoryTest, ALimitAboveTheMachineIsNoLimit) {
  join("0::/\n", kV2Mount);
  set("memory.max", 128 * kGiB);
  EXPECT_EQ(read().total, 64 * kGiB);
  EXPECT_EQ(read().container_limit, std::nullopt);
}

TEST_F(HostMemoryTest, DamagedFilesAreIgnored) {
  join("nonsense\n0::/job\n", std::string("half a line -\n - \n") + kV2Mount);
  root.write("sys/fs/cgroup/job/memory.max", "");
  EXPECT_EQ(read().total, 64 * kGiB);

  root.write("proc/meminfo", "");
  EXPECT_FALSE(HostMemoryReader(root.path()).read().has_value());
}

}  // namespace
}  // namespace ullage::detail
