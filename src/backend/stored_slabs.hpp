#pragma once

#include <atomic>

#include "backend/backend.hpp"

namespace ullage::detail {

/// Numbers the bytes of a slab that has no addresses.
///
/// Numbers are never reused, on any device, so that a block can be told from another pool's. Each
/// slab starts on the largest alignment that can be asked for, which then holds for its offsets.
inline Address take_opaque_addresses(Bytes size) noexcept {
  static std::atomic<Address> next = kFirstOpaqueAddress;
  return next.fetch_add(round_up(size, kGiB));
}

/// One pool's way to slabs that its context keeps in a `Store`, where copies can find them.
template <typename Store>
class StoredSlabs final : public SlabBackend {
 public:
  StoredSlabs(Store& store, Bytes alignment, Bytes largest, RoomCheck check_room) noexcept
      : store_(store),
        limits_{alignment, kUnit, round_down(largest, kUnit)},
        check_room_(std::move(check_room)) {}

  [[nodiscard]] SlabLimits limits() const noexcept override { return limits_; }

  Result<Address> allocate(Bytes size) override {
    const Status status = check_room_(size);
    return status ? store_.add_slab(size) : status.error();
  }

  Status free(Range slab) override {
    store_.remove_slab(slab);
    return {};
  }

 private:
  static constexpr Bytes kUnit = 64 * kKiB;

  Store& store_;
  SlabLimits limits_;
  RoomCheck check_room_;
};

}  // namespace ullage::detail
