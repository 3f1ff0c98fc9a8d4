#pragma once

#include "backend/backend.hpp"
#include "pool/provider.hpp"

namespace ullage::detail {

/// Provides memory in slabs. Free space in one cannot go anywhere else until all of it is free, so
/// slabs grow with the arena: a few large ones leave fewer unusable ends than many small ones.
class SlabProvider final : public Provider {
 public:
  SlabProvider(SlabBackend& backend, const ArenaList& arenas, Limit budget) noexcept
      : Provider(budget), backend_(backend), arenas_(arenas), limits_(backend.limits()) {}

  std::optional<Shortage> provide(Arena& arena, Request request) override;

  /// Trades idle slabs for one that fits.
  std::optional<Shortage> trade_for(Arena& arena, Request request, Shortage shortage) override;

  void release_idle(Bytes wanted, Grain grain) override;
  void release_all(Arena& arena) noexcept override;

  [[nodiscard]] Bytes idle_bytes(const Arena& arena) const noexcept override;
  [[nodiscard]] Bytes alignment() const noexcept override { return limits_.alignment; }
  [[nodiscard]] Bytes unit() const noexcept override { return limits_.unit; }
  [[nodiscard]] std::uint64_t driver_calls() const noexcept override { return driver_calls_; }

 private:
  void take_headroom(Arena& arena, Bytes size, Bytes /*block_size*/) override {
    grow(arena, {size}, growth(arena));
  }

  /// Takes a slab of about `wanted` bytes, or else the least that holds `request`.
  std::optional<Shortage> grow(Arena& arena, Request request, Bytes wanted);

  /// Returns how much of `wanted` is left.
  Bytes release_slabs(Arena& arena, Bytes wanted);
  Status add_slab(Arena& arena, Bytes size);

  [[nodiscard]] static Bytes growth(const Arena& arena) noexcept;
  [[nodiscard]] Bytes least_slab_for(Request request) const noexcept;
  [[nodiscard]] Bytes releasable_bytes() const noexcept;

  SlabBackend& backend_;
  const ArenaList& arenas_;
  SlabLimits limits_;
  std::uint64_t driver_calls_ = 0;
};

}  // namespace ullage::detail
