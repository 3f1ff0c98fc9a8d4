#pragma once

#include <memory>
#include <vector>

#include "pool/pool_state.hpp"

namespace ullage::detail {

/// Fails only if the fence can never pass: failed work is over too, and its own stream reports it.
Status wait_for(const Fence& fence);

/// The work on a pool's device, and on its peers, that may still touch its memory. Thread-safe.
class QueuedWork {
 public:
  explicit QueuedWork(PoolState& state) noexcept : state_(state) {}

  /// From now on, freed memory leaves its stream only after a wait for the whole device.
  void assume_unrecorded_uses() const noexcept;

  /// Says that another device's kernels may use the pool.
  void add_peer(DeviceStreams& peer) const;

  /// Makes a block's free wait for a stream. Fails if the block is not live.
  [[nodiscard]] bool add_use(const Block& block, const StreamView& stream) const;

  /// Makes a block's free wait for a fence. Fails if the block is not live.
  [[nodiscard]] bool add_use(const Block& block, const Fence& fence) const;

  /// The fence of a graph that still needs some of the pool's memory, or null.
  [[nodiscard]] std::shared_ptr<DeviceWideFence> find_open_graph() const;

  /// What keeps freed memory from being used elsewhere, the cheapest to wait for first. It requires
  /// the whole pool's lock, and gives nothing during a capture.
  [[nodiscard]] std::vector<Fence> fences_over_freed_memory() const;

  /// Waits until the pending blocks can be reused, unless there is a capture.
  void wait_for_pending_frees() const;

  /// Waits for this device, for its peers, and for every recorded use. Fails during a capture.
  [[nodiscard]] Status wait_for_all() const;

  /// Waits for all that could touch the live blocks of a pool that is ending.
  void wait_before_the_end() const;

 private:
  template <typename Use>
  [[nodiscard]] bool add_any_use(const Block& block, const Use& use) const;

  PoolState& state_;
};

}  // namespace ullage::detail
