// Each violation is caught, since a check that never fired would let every test on the double pass.
// The back end's own tests show that faults and settings work.

#include <array>
#include <chrono>
#include <cstdlib>
#include <thread>

#include <gmock/gmock.h>

#include "doubles/opencl/control.hpp"

// PoCL leaks its compiler's passes when it builds a kernel that is not in its cache.
// NOLINTNEXTLINE(readability-identifier-naming): LeakSanitizer's name.
extern "C" [[gnu::visibility("default")]] const char* __lsan_default_suppressions() {
  return "leak:libpocl.so";
}

namespace ullage::testing::opencl_double {
namespace {

/// A context with two queues and a buffer. Each test is a process, so none releases what it makes.
class OpenClDouble : public ::testing::Test {
 protected:
  void SetUp() override {
    GTEST_FLAG_SET(death_test_style, "threadsafe");  // A forked child has no driver threads.
    cl_platform_id platform = nullptr;
    ASSERT_EQ(clGetPlatformIDs(1, &platform, nullptr), CL_SUCCESS);
    ASSERT_EQ(clGetDeviceIDs(platform, CL_DEVICE_TYPE_CPU, 1, &device, nullptr), CL_SUCCESS);
    context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
    first = clCreateCommandQueue(context, device, 0, nullptr);
    second = clCreateCommandQueue(context, device, 0, nullptr);
    target = buffer();
  }

  void TearDown() override {
    clFinish(first);
    clFinish(second);
    expect_lawful();
  }

  static void expect_lawful() { EXPECT_THAT(take_violations(), ::testing::IsEmpty()); }

  static void expect_violation(const char* text) {
    EXPECT_THAT(take_violations(), ::testing::ElementsAre(::testing::HasSubstr(text)));
  }

  cl_mem buffer(cl_mem_flags flags = 0) {
    return clCreateBuffer(context, flags, 4096, nullptr, nullptr);
  }

  cl_mem part(cl_buffer_region region) {
    return clCreateSubBuffer(target, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, nullptr);
  }

  static cl_event write(cl_command_queue on, cl_mem to, cl_event after = nullptr) {
    cl_event event = nullptr;
    const cl_uint waits = after != nullptr ? 1 : 0;
    clEnqueueFillBuffer(on, to, "a", 1, 0, 1, waits, waits > 0 ? &after : nullptr, &event);
    return event;
  }

  cl_event read(cl_command_queue on, cl_mem from, void* to = nullptr) {
    cl_event event = nullptr;
    void* const place = to != nullptr ? to : &bytes_read.at(reads++);
    clEnqueueReadBuffer(on, from, CL_FALSE, 0, 1, place, 0, nullptr, &event);
    return event;
  }

  static cl_int poll(cl_event event) {
    cl_int status = CL_QUEUED;
    clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, nullptr);
    return status;
  }

  cl_device_id device = nullptr;
  cl_context context = nullptr;
  cl_command_queue first = nullptr;
  cl_command_queue second = nullptr;
  cl_mem target = nullptr;
  std::array<char, 8> bytes_read{};
  std::size_t reads = 0;
};

TEST_F(OpenClDouble, HoldsWorkUntilItIsFlushedAndCatchesAnEarlierPollOrWait) {
  write(first, target);
  cl_event held = read(first, target);
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  EXPECT_EQ(bytes_read[0], 0);
  EXPECT_GT(poll(held), CL_COMPLETE);
  expect_violation("polls event");
  write(second, target, write(first, target));
  expect_violation("of unflushed queue");
}

TEST_F(OpenClDouble, CatchesARaceWhenEitherSideWrites) {
  read(first, target);
  read(second, target);
  expect_lawful();
  write(second, target);
  expect_violation("earlier clEnqueueReadBuffer");
  read(first, target);
  expect_violation("earlier clEnqueueFillBuffer");
}

TEST_F(OpenClDouble, CatchesARaceBetweenDisjointRangesOfOneBuffer) {
  write(first, target);
  clEnqueueFillBuffer(second, target, "a", 1, 2048, 1, 0, nullptr, nullptr);
  expect_violation("unordered use of buffer");
}

TEST_F(OpenClDouble, CatchesARaceBetweenSubBuffersOnlyIfTheyOverlap) {
  write(first, part({1024, 1024}));
  write(second, part({0, 1024}));
  expect_lawful();
  write(second, part({0, 1025}));
  expect_violation("unordered use of sub-buffer");
  write(first, target);
  expect_violation("unordered use of buffer");
}

TEST_F(OpenClDouble, TakesOrderFromEventsAndWaitsButNotFromPolls) {
  cl_event event = write(first, target);
  clFlush(first);
  event = write(second, target, event);
  clWaitForEvents(1, &event);
  write(first, target);
  clFinish(first);
  event = write(second, target);
  clFlush(second);
  while (poll(event) != CL_COMPLETE) {
  }
  expect_lawful();
  write(first, target);
  expect_violation("unordered use");
}

TEST_F(OpenClDouble, CountsAKernelAsWritingItsBuffers) {
  const char* source = "kernel void set(global char* to) { *to = 1; }";
  cl_program program = clCreateProgramWithSource(context, 1, &source, nullptr, nullptr);
  ASSERT_EQ(clBuildProgram(program, 1, &device, "", nullptr, nullptr), CL_SUCCESS);
  cl_kernel kernel = clCreateKernel(program, "set", nullptr);
  clSetKernelArg(kernel, 0, sizeof(cl_mem), &target);
  read(second, target);
  const std::size_t one = 1;
  clEnqueueNDRangeKernel(first, kernel, 1, nullptr, &one, nullptr, 0, nullptr, nullptr);
  expect_violation("clEnqueueNDRangeKernel: unordered use");
}

TEST_F(OpenClDouble, CatchesEachMisuseOfAMapping) {
  cl_mem pinned = buffer(CL_MEM_ALLOC_HOST_PTR);
  void* address =
      clEnqueueMapBuffer(first, pinned, CL_TRUE, CL_MAP_WRITE, 0, 1, 0, nullptr, nullptr, nullptr);
  write(first, pinned);
  expect_violation("uses mapped bytes");
  EXPECT_EQ(clReleaseMemObject(pinned), CL_INVALID_MEM_OBJECT);
  expect_violation("still mapped");
  read(second, target, address);
  clEnqueueUnmapMemObject(first, pinned, address, 0, nullptr, nullptr);
  expect_violation("a transfer may still use");
}

TEST_F(OpenClDouble, RefusesAReleasedObject) {
  clReleaseMemObject(target);
  EXPECT_EQ(write(first, target), nullptr);
  expect_violation("already released");
}

TEST_F(OpenClDouble, NamesTheKindOfEachUnreleasedObject) {
  write(first, part({0, 1024}));
  clReleaseMemObject(buffer());
  EXPECT_THAT(leaks(), ::testing::ElementsAre("context 1", "queue 2", "queue 3", "buffer 4",
                                              "sub-buffer 5", "event 6"));
}

TEST_F(OpenClDouble, CatchesACommandOnAnOutOfOrderQueue) {
  second = clCreateCommandQueue(context, device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, nullptr);
  write(second, target);
  expect_violation("out-of-order");
}

TEST_F(OpenClDouble, AbortsOnAMisspeltControl) {
  EXPECT_DEATH(configure("total=1"), "unknown setting 'total'");
  EXPECT_DEATH(fail("clFlash", CL_OUT_OF_RESOURCES), "unknown function clFlash");
}

TEST(OpenClDoubleExit, ACallFromAGlobalDestructorFailsTheProcess) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto call_during_exit = [] {
    static_cast<void>(std::atexit([] { clReleaseEvent(nullptr); }));
    clReleaseEvent(nullptr);
    std::exit(0);  // NOLINT(concurrency-mt-unsafe): exit is what this tests.
  };
  EXPECT_EXIT(call_during_exit(), ::testing::ExitedWithCode(1), "called during exit");
}

}  // namespace
}  // namespace ullage::testing::opencl_double
