#pragma once

#include "backend/backend.hpp"

namespace ullage::detail {

struct SimulatedDevice {
  Capabilities capabilities{.alignment = 256, .small_page = 2 * kMiB, .large_page = 2 * kMiB};
  Bytes capacity = kUnlimited;
  Bytes address_space = kUnlimited;
};

/// A device that only counts, so that the real pool can replay a trace of any size anywhere.
/// Its addresses cannot be read or written.
class SimulatedBackend final : public Backend {
 public:
  explicit SimulatedBackend(const SimulatedDevice& device = {}) noexcept : device_(device) {}

  [[nodiscard]] Capabilities capabilities() const noexcept override { return device_.capabilities; }
  [[nodiscard]] Bytes address_room() const override;

  Result<Address> reserve(Bytes size) override;
  Status release(Range range) override;
  Status commit(Range range) override;
  Status decommit(Range range) override;
  MoveOutcome move(Range from, Address to) override;

 private:
  SimulatedDevice device_;
  Address next_address_ = Address{1} << 40;
  Bytes reserved_ = 0;
  Bytes committed_ = 0;
};

}  // namespace ullage::detail
