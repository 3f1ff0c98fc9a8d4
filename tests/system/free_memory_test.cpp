#include <gtest/gtest.h>

#include "system/device_memory.hpp"

namespace ullage::detail {
namespace {

TEST(FreeMemory, OnUnifiedMemoryItIsTheLeastOfTheHostsAndTheUnreserved) {
  const DeviceCapacity device{.total_bytes = 8 * kGiB, .free_bytes = kMiB};
  const auto host_with = [](Bytes available) { return HostMemory{64 * kGiB, available, {}}; };
  EXPECT_EQ(free_memory(device, kGiB, host_with(3 * kGiB)), 3 * kGiB);
  EXPECT_EQ(free_memory(device, kGiB, host_with(30 * kGiB)), 7 * kGiB);
  EXPECT_EQ(free_memory(device, 9 * kGiB, host_with(30 * kGiB)), 0U);
}

TEST(FreeMemory, ItIsWithinTheTotalAndTheDriversShare) {
  const HostMemory host{64 * kGiB, 60 * kGiB, {}};
  const DeviceCapacity larger{.total_bytes = 128 * kGiB};
  EXPECT_EQ(total_memory(larger, host), 64 * kGiB);
  EXPECT_EQ(free_memory(larger, 10 * kGiB, host), 54 * kGiB);
  EXPECT_EQ(free_memory({.total_bytes = 16 * kGiB, .allowance_bytes = kGiB}, 0, host), kGiB);
  EXPECT_EQ(free_memory({.total_bytes = 8 * kGiB, .free_bytes = 120 * kGiB}, 0, {}), 8 * kGiB);
}

TEST(FreeMemory, OnADiscreteDeviceItIsTheDriversFigureIfThereIsOne) {
  EXPECT_EQ(free_memory({.total_bytes = 8 * kGiB, .free_bytes = 2 * kGiB}, kGiB, {}), 2 * kGiB);
  EXPECT_EQ(free_memory({.total_bytes = 8 * kGiB}, kGiB, {}), 7 * kGiB);
}

}  // namespace
}  // namespace ullage::detail
