// Each of the double's faults really bites a careless caller, so that avoiding it means something.

#include "backend/hip/rocm.hpp"

namespace ullage::testing {
namespace {

constexpr std::size_t kPage = std::size_t{2} << 20;

class HipDouble : public Rocm {
 protected:
  using Handle = hipMemGenericAllocationHandle_t;

  void start(const char* settings) {
    load(7, settings);
    properties.type = hipMemAllocationTypePinned;
    properties.location.type = hipMemLocationTypeDevice;
    ASSERT_HIP(HIP(hipMemAddressReserve)(&range, 4 * kPage, kPage, nullptr, 0));
  }

  [[nodiscard]] void* page(std::size_t index) const {
    return static_cast<char*>(range) + index * kPage;
  }

  Handle map(std::size_t first, std::size_t pages) {
    Handle handle = nullptr;
    EXPECT_EQ(HIP(hipMemCreate)(&handle, pages * kPage, &properties, 0), hipSuccess);
    EXPECT_EQ(HIP(hipMemMap)(page(first), pages * kPage, 0, handle, 0), hipSuccess);
    return handle;
  }

  hipError_t open(std::size_t first, std::size_t pages) {
    const hipMemAccessDesc access{properties.location, hipMemAccessFlagsProtReadWrite};
    return HIP(hipMemSetAccess)(page(first), pages * kPage, &access, 1);
  }

  [[nodiscard]] hipError_t free_range() const { return HIP(hipMemAddressFree)(range, 4 * kPage); }

  hipMemAllocationProp properties{};
  void* range = nullptr;
};

TEST_F(HipDouble, MixedSizesFail) {
  start("mixed_sizes_fail=1");
  map(0, 2);
  map(2, 1);
  EXPECT_EQ(open(0, 2), hipSuccess);
  EXPECT_EQ(open(2, 1), hipErrorInvalidValue);
}

TEST_F(HipDouble, ReleasedMemoryStaysUntilItsRangeGoes) {
  start("release_waits_for_range=1");
  Handle handle = map(0, 1);
  ASSERT_HIP(HIP(hipMemUnmap)(page(0), kPage));
  ASSERT_HIP(HIP(hipMemRelease)(handle));
  EXPECT_EQ(bytes_in_use(), kPage);
  ASSERT_HIP(free_range());
  EXPECT_EQ(bytes_in_use(), 0U);
}

TEST_F(HipDouble, AWideUnmapBreaksTheFree) {
  start("wide_unmap_breaks_free=1");
  map(0, 1);
  map(1, 1);
  ASSERT_HIP(HIP(hipMemUnmap)(page(0), 2 * kPage));
  EXPECT_EQ(free_range(), hipErrorInvalidValue);
}

TEST_F(HipDouble, AnEarlyReleaseBlocksTheFree) {
  start("early_release_blocks_free=1");
  ASSERT_HIP(HIP(hipMemRelease)(map(0, 1)));
  ASSERT_HIP(HIP(hipMemUnmap)(page(0), kPage));
  EXPECT_EQ(free_range(), hipErrorInvalidValue);
}

TEST_F(HipDouble, MapHidesItsFailure) {
  start("map_hides_failure=1");
  HIP(hip_double_fail)("hipMemMap", hipErrorOutOfMemory, 0, 1);
  map(0, 1);
  EXPECT_EQ(open(0, 1), hipErrorInvalidValue);
  EXPECT_THAT(take_violations(), ::testing::ElementsAre(::testing::HasSubstr("not mapped")));
}

TEST_F(HipDouble, UnmappingUnderWorkHangs) {
  start("mapping_hangs=1");
  map(0, 1);
  ASSERT_HIP(open(0, 1));
  ASSERT_EQ(HIP(hip_double_launch)(nullptr, page(0), kPage), 0);
  ASSERT_HIP(HIP(hipMemUnmap)(page(0), kPage));
  EXPECT_THAT(take_violations(), ::testing::ElementsAre(::testing::HasSubstr("would hang")));
}

TEST_F(HipDouble, ExportingCrashesAndHostLocationsAreRefused) {
  start("export_crashes=1,refuses_host_locations=1");
  int descriptor = -1;
  const auto type = hipMemHandleTypePosixFileDescriptor;
  EXPECT_NE(HIP(hipMemExportToShareableHandle)(&descriptor, map(0, 1), type, 0), hipSuccess);
  EXPECT_THAT(take_violations(), ::testing::ElementsAre(::testing::HasSubstr("crashed")));

  Handle handle = nullptr;
  properties.location.type = hipMemLocationTypeHost;
  EXPECT_EQ(HIP(hipMemCreate)(&handle, kPage, &properties, 0), hipErrorInvalidValue);
}

TEST_F(HipDouble, RejectsCudasAttributesAndTheWrongDevice) {
  start("");
  for (const int cudas : {18, 83, 102}) {
    int value = 0;
    EXPECT_NE(HIP(hipDeviceGetAttribute)(&value, hipDeviceAttribute_t(cudas), 0), hipSuccess);
  }
  EXPECT_EQ(take_violations().size(), 3U);

  hipStream_t stream = nullptr;
  ASSERT_HIP(HIP(hipStreamCreateWithFlags)(&stream, 0));
  ASSERT_HIP(HIP(hipSetDevice)(1));
  EXPECT_NE(HIP(hipStreamSynchronize)(stream), hipSuccess);
  EXPECT_THAT(take_violations(), ::testing::ElementsAre(::testing::HasSubstr("another device")));
}

class HipDoubleOf : public Rocm, public ::testing::WithParamInterface<int> {};
INSTANTIATE_TEST_SUITE_P(Release, HipDoubleOf, ::testing::Values(5, 6, 7));

TEST_P(HipDoubleOf, AnErrorLingersFromRocm7) {
  load(GetParam());
  HIP(hip_double_fail)("hipDeviceSynchronize", hipErrorUnknown, 0, 1);
  EXPECT_EQ(HIP(hipDeviceSynchronize)(), hipErrorUnknown);
  ASSERT_HIP(HIP(hipDeviceSynchronize)());
  EXPECT_EQ(HIP(hipGetLastError)(), GetParam() == 7 ? hipErrorUnknown : hipSuccess);
  EXPECT_EQ(HIP(hipGetLastError)(), hipSuccess);
}

}  // namespace
}  // namespace ullage::testing
