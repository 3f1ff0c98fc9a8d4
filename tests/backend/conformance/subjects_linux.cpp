#include <chrono>
#include <mutex>
#include <thread>

#include "backend/conformance/cuda_driver.hpp"
#include "backend/conformance/fixture.hpp"
#include "backend/conformance/opencl_kernel.hpp"

namespace ullage::testing {

INSTANTIATE_TEST_SUITE_P(
    On, Conformance,
    ::testing::Values(Subject{"host", "host", true}, Subject{"opencl", "opencl:0", false},
                      Subject{"metal", "metal:0", false}, Subject{"cuda_pages", "cuda:0", true},
                      Subject{"cuda_slabs", "cuda:0", false}, Subject{"hip_pages", "hip:0", true},
                      Subject{"hip_slabs", "hip:0", false}),
    ::testing::PrintToStringParamName());

namespace {

/// A GPU would finish the suite's work before the pool could get the order wrong.
void nap(void* /*argument*/) {
  std::this_thread::sleep_for(std::chrono::microseconds(500));
}

class CudaWriter final : public Writer {
 public:
  Status write(const Pool& pool, const Block& block, std::byte value, Stream stream) override {
    auto* native = static_cast<CUstream>(stream.handle);
    EXPECT_EQ(call_in(pool.device(), CUDA(cuLaunchHostFunc), native, nap, nullptr), CUDA_SUCCESS);
    return pool.fill(block, value, stream);
  }
};

class HipWriter final : public Writer {
 public:
  HipWriter() {
    for (const char* name : {"libamdhip64.so.5", "libamdhip64.so.6", "libamdhip64.so.7"}) {
      if (void* loaded = ::dlopen(name, RTLD_NOW | RTLD_NOLOAD)) {
        launch_ = reinterpret_cast<Launch>(::dlsym(loaded, "hipLaunchHostFunc"));
      }
    }
  }

  Status write(const Pool& pool, const Block& block, std::byte value, Stream stream) override {
    // ROCm 5.2 declares it, and does not have it.
    if (launch_ != nullptr) {
      EXPECT_EQ(launch_(stream.handle, nap, nullptr), 0);
    }
    return pool.fill(block, value, stream);
  }

 private:
  using Launch = int (*)(void* stream, void (*function)(void*), void* argument);

  Launch launch_ = nullptr;
};

class OpenClWriter final : public Writer {
 public:
  Status write(const Pool& pool, const Block& block, std::byte value, Stream stream) override {
    std::call_once(is_built_, [&] { kernel_.emplace(pool.device()); });
    return kernel_->write(pool, block, value, stream);
  }

 private:
  std::once_flag is_built_;
  std::optional<OpenClKernel> kernel_;
};

}  // namespace

std::unique_ptr<Writer> writer_for(Device device) {
  const std::string& backend = device.info().backend;
  if (backend == "cuda") {
    return std::make_unique<CudaWriter>();
  }
  if (backend == "hip") {
    return std::make_unique<HipWriter>();
  }
  return backend == "opencl" ? std::make_unique<OpenClWriter>() : std::make_unique<Writer>();
}

}  // namespace ullage::testing
