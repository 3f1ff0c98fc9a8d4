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

  [[nodiscard]] Bytes address_room() const override {
    return device_.address_space == kUnlimited ? kUnlimited : device_.address_space - reserved_;
  }

  Result<Address> reserve(Bytes size) override {
    if (size > address_room() || size > kMaxSize - next_address_) {
      return Error(ErrorCode::out_of_memory, "the simulated device has no more addresses");
    }
    const Address address = next_address_;
    next_address_ += size;
    reserved_ += size;
    return address;
  }

  Status release(Range range) override {
    reserved_ -= range.size();
    return {};
  }

  Status commit(Range range) override {
    if (range.size() > device_.capacity - committed_) {
      return Error(ErrorCode::out_of_memory, "the simulated device is full");
    }
    committed_ += range.size();
    return {};
  }

  Status decommit(Range range) override {
    committed_ -= range.size();
    return {};
  }

  MoveOutcome move(Range /*from*/, Address /*to*/) override { return MoveOutcome::moved; }

 private:
  SimulatedDevice device_;
  Address next_address_ = Address{1} << 40;
  Bytes reserved_ = 0;
  Bytes committed_ = 0;
};

}  // namespace ullage::detail
