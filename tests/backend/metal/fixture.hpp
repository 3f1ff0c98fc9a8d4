#pragma once

#include <optional>

#include "core/bytes.hpp"
#include "doubles/metal/client.hpp"
#include "support/contents.hpp"
#include "support/matchers.hpp"

namespace ullage::testing {

using detail::kKiB;
using detail::kMiB;

/// Devices are found once in a process, so a test configures the double before it names one.
class OnMetal : public ::testing::Test {
 protected:
  static constexpr std::int64_t kMetalOutOfMemory = 8;

  static Device gpu() { return Device::open("metal:0").value(); }
  static void* native_gpu() { return gpu().native_context().value(); }

  static Pool make_pool(MemoryKind kind = MemoryKind::device,
                        std::optional<std::uint64_t> budget = std::nullopt) {
    return Pool::create({.device = "metal:0", .kind = kind, .budget_bytes = budget}).value();
  }

  /// Commits a user's kernel that sets every byte of the block.
  static void launch(const Pool& pool, const Block& block, std::uint8_t value, Stream stream) {
    metal_client::commit_kernel(stream.handle, pool.native_handle(block).value(),
                                pool.native_offset(block).value(), block.size(), value);
  }

  void TearDown() override {
    metal_double::run_all();
    EXPECT_THAT(metal_double::take_violations(), ::testing::IsEmpty());
  }
};

}  // namespace ullage::testing
