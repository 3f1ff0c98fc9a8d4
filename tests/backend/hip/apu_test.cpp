// An APU's figures, from HIP's double and a made-up /sys and /proc.

#include "backend/device.hpp"
#include "backend/hip/rocm.hpp"
#include "support/scratch_folder.hpp"
#include "system/device_memory.hpp"

namespace ullage::detail {
namespace {

constexpr Bytes gib(double count) {
  return static_cast<Bytes>(count * kGiB) / kKiB * kKiB;
}

class Apu : public testing::Rocm {
 protected:
  void set_ram(Bytes total, Bytes available) {
    root_.write("proc/meminfo", "MemTotal: " + std::to_string(total / kKiB) +
                                    " kB\nMemAvailable: " + std::to_string(available / kKiB) +
                                    " kB\n");
  }

  void set_pool(const std::string& name, Bytes total, Bytes used) {
    const std::string stem = "sys/bus/pci/devices/feed:c5:00.0/mem_info_" + name;
    root_.write(stem + "_total", std::to_string(total) + "\n");
    root_.write(stem + "_used", std::to_string(used) + "\n");
  }

  /// Node 0 is the processor, 1 may not be read, 2 is another GPU, and 3 is ours.
  void set_kernels_target(int target) {
    const std::string nodes = "sys/class/kfd/kfd/topology/nodes/";
    root_.write(nodes + "0/properties", "gfx_target_version 0\nlocation_id 0\ndomain 0\n");
    root_.write(nodes + "2/properties", "gfx_target_version 90010\nlocation_id 768\ndomain 0\n");
    root_.write(nodes + "3/properties", "gfx_target_version " + std::to_string(target) +
                                            "\nlocation_id 50432\ndomain 65261\n");
  }

  /// A real machine's figures, on which HIP had more free than it had in all.
  void be_strix_halo() {
    load(7, "gfx_target=110501,integrated=0,total_bytes=" + std::to_string(gib(62.47)) +
                ",reported_free_bytes=120GiB");
    set_ram(gib(124.92), gib(118));
  }

  DeviceMemory read(bool is_unified) {
    const auto drivers = find_hip_under(root_.path()).value();
    DeviceDriver& driver = *drivers.front();
    EXPECT_EQ(driver.describe().unified, is_unified);
    const std::optional<HostMemory> host = HostMemoryReader(root_.path()).read();
    return account_for(driver.figures().value(), {}, is_unified ? host : std::nullopt);
  }

 private:
  testing::ScratchFolder root_;
};

TEST_F(Apu, StrixHaloHasNoMoreThanTheMachine) {
  be_strix_halo();
  set_pool("vram", gib(0.5), gib(0.1));
  set_pool("gtt", gib(128), gib(1));
  const DeviceMemory memory = read(true);
  EXPECT_EQ(memory.total_bytes, gib(124.92));
  EXPECT_EQ(memory.free_bytes, gib(118));
}

TEST_F(Apu, StrixHaloHasNoMoreThanTheMachineWhereTheKernelsFilesAreHidden) {
  be_strix_halo();
  const DeviceMemory memory = read(true);
  EXPECT_EQ(memory.total_bytes, gib(62.47));
  EXPECT_EQ(memory.free_bytes, gib(62.47));
}

TEST_F(Apu, OthersUseOfASmallGttIsNotFree) {
  be_strix_halo();
  set_pool("vram", gib(0.5), 0);
  set_pool("gtt", gib(16), gib(10));
  const DeviceMemory memory = read(true);
  EXPECT_EQ(memory.total_bytes, gib(16));
  EXPECT_EQ(memory.free_bytes, gib(6));
}

TEST_F(Apu, ALargeCarveOutIsTheDevicesOwnAndGttIsNotAddedToIt) {
  be_strix_halo();
  set_ram(gib(31), gib(20));
  set_pool("vram", gib(96), gib(6));
  set_pool("gtt", gib(15.5), 0);
  const DeviceMemory memory = read(false);
  EXPECT_EQ(memory.total_bytes, gib(96));
  EXPECT_EQ(memory.free_bytes, gib(90));
}

TEST_F(Apu, AnOlderKernelKeepsToTheCarveOutHoweverSmall) {
  load(5, "gfx_target=110003,total_bytes=512MiB");
  set_pool("vram", gib(0.5), gib(0.25));
  set_pool("gtt", gib(16), 0);
  EXPECT_EQ(read(false).free_bytes, gib(0.25));
}

TEST_F(Apu, ACardIgnoresGttAndHasNoMoreFreeThanInAll) {
  load(6, "reported_free_bytes=120GiB");
  set_pool("vram", gib(8), 0);
  set_pool("gtt", gib(64), 0);
  const DeviceMemory memory = read(false);
  EXPECT_EQ(memory.total_bytes, gib(8));
  EXPECT_EQ(memory.free_bytes, gib(8));
}

TEST_F(Apu, TheKernelSeesThroughAnOverriddenName) {
  load(6, "gfx_target=110000");
  set_ram(gib(6), gib(5));
  set_kernels_target(110003);
  EXPECT_EQ(read(true).total_bytes, gib(6));
  set_kernels_target(90012);
  EXPECT_EQ(read(true).total_bytes, gib(6));
  set_kernels_target(110002);
  EXPECT_EQ(read(false).total_bytes, gib(8));
}

TEST_F(Apu, AnMi300aHasTheHostsMemoryWhateverItIsCalled) {
  load(6, "gfx_target=90402,integrated=1,total_bytes=128GiB");
  set_ram(gib(125), gib(40));
  set_pool("vram", gib(128), 0);
  set_pool("gtt", gib(62), 0);
  EXPECT_EQ(read(true).free_bytes, gib(40));
}

}  // namespace
}  // namespace ullage::detail
