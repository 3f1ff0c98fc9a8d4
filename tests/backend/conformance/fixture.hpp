#pragma once

#include <optional>
#include <ostream>

#include "backend/conformance/writer.hpp"
#include "core/bytes.hpp"
#include "support/contents.hpp"
#include "support/matchers.hpp"

// What every back end must do. It sees only the public interface, and runs on whichever drivers the
// library path leads to. A device that is absent fails: leave it out with a filter.

namespace ullage::testing {

using detail::kKiB;
using detail::kMiB;

struct Subject {
  const char* label;
  const char* device;
  bool virtual_memory;

  friend std::ostream& operator<<(std::ostream& out, const Subject& subject) {
    return out << subject.label;
  }
};

class Conformance : public ::testing::TestWithParam<Subject> {
 protected:
  static Pool make_pool(std::optional<std::uint64_t> budget = 64 * kMiB) {
    return Pool::create({.device = GetParam().device,
                         .budget_bytes = budget,
                         .virtual_memory = GetParam().virtual_memory})
        .value();
  }

  Status write(const Pool& owner, const Block& block, int value, Stream on) {
    return writer_->write(owner, block, static_cast<std::byte>(value), on);
  }

  Block allocate_and_write(std::size_t size, int value, Stream on) {
    const Block block = pool.allocate(size, on).value();
    EXPECT_THAT(write(pool, block, value, on), Succeeds());
    return block;
  }

  void TearDown() override { EXPECT_THAT(pool.check_invariants(), Succeeds()); }

  Device device = Device::open(GetParam().device).value();
  Pool pool = make_pool();
  HeldStream stream = device.create_stream().value();
  HeldStream other = device.create_stream().value();

 private:
  std::unique_ptr<Writer> writer_ = writer_for(device);
};

}  // namespace ullage::testing
