#pragma once

#include <string>
#include <vector>

#include "backend/cuda/fixture.hpp"
#include "ullage/ullage.hpp"

namespace ullage::testing {

/// What only C++ has, on the CUDA double. The Python tests cover the logic that both share.
class ToolkitOnCuda : public OnCuda {
 protected:
  void SetUp() override {
    OnCuda::SetUp();
    stages = true;
    set_log_handler([this](LogLevel /*level*/, std::string_view line) { log.emplace_back(line); });
  }

  void TearDown() override {
    set_log_handler({});
    aggressive_memory_cleanup();
    // The process's pool lasts for good, and so do its addresses.
    EXPECT_EQ(cuda_double::bytes_in_use(0), 0U);
    EXPECT_THAT(cuda_double::take_violations(), IsEmpty());
  }

  static TensorBuffer take(const GpuMemoryAllocator& allocator, std::uint64_t size) {
    return allocator.allocate({static_cast<std::int64_t>(size)}, DType::u8, Contents::uninitialised)
        .value();
  }

  std::vector<std::string> log;
};

}  // namespace ullage::testing
