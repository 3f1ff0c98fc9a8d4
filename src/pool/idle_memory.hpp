#pragma once

#include "pool/pool_state.hpp"

namespace ullage::detail {

/// The ways in which a pool gives back memory that no block is using. Thread-safe.
///
/// Those that return a size return how much went back. Unless they wait, pages that queued work may
/// touch stay.
class IdleMemory {
 public:
  explicit IdleMemory(PoolState& state) noexcept : state_(state) {}

  /// Waits for queued work, and gives back every idle page.
  Bytes trim() noexcept;
  Bytes trim_without_waiting() noexcept;

  /// Gives back about `wanted` bytes of idle large pages.
  Bytes shed(Bytes wanted) noexcept;

  /// Gives back as much as the pool is over its budget by, without waiting.
  void shed_excess() noexcept;

  /// Gets within every explicit limit, if need be by a trim, as far as idle memory allows.
  void shrink_to_budget() noexcept;

  /// Gives back the idle pages that `range` touches, if that is cheap.
  void give_back(Arena& arena, Range range) noexcept;

  /// For when the process has been given a hard limit: gives back all that the limit counts.
  void make_way() noexcept;

  /// Whether the next tier has idle pages, and nothing has spilled for a while.
  [[nodiscard]] bool has_unused_spill() const noexcept;

  /// Waits for queued work and gives those pages back, if `has_unused_spill`.
  void release_unused_spill() noexcept;

  /// Gives back about `wanted` bytes of one tier. It alone requires the whole pool's lock.
  Bytes release(Tier tier, Bytes wanted, Provider::Grain grain) noexcept;

 private:
  void wait_for_freed_memory() noexcept;

  PoolState& state_;
};

}  // namespace ullage::detail
