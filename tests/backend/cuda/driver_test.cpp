#include <thread>

#include <gmock/gmock.h>

#include "backend/device.hpp"
#include "doubles/cuda/control.hpp"

namespace ullage::detail {
namespace {

namespace cuda_double = testing::cuda_double;

TEST(CudaDriver, IsCurrentOnlyWhereItsContextIs) {
  const auto drivers = find_cuda().value();
  DeviceDriver& first = *drivers.at(0);
  DeviceDriver& second = *drivers.at(1);
  EXPECT_FALSE(first.is_current());
  EXPECT_FALSE(second.is_current());
  EXPECT_EQ(cuda_double::contexts_created(), 0);

  CUcontext context = nullptr;
  ASSERT_EQ(cuDevicePrimaryCtxRetain(&context, 1), CUDA_SUCCESS);
  ASSERT_EQ(cuCtxPushCurrent(context), CUDA_SUCCESS);
  EXPECT_FALSE(first.is_current());
  EXPECT_TRUE(second.is_current());
  std::thread([&] { EXPECT_FALSE(second.is_current()); }).join();
  EXPECT_EQ(cuda_double::contexts_created(), 1);
  EXPECT_THAT(cuda_double::take_violations(), ::testing::IsEmpty());
}

}  // namespace
}  // namespace ullage::detail
