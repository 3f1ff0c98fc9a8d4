#pragma once

#include <optional>

#include "pool/pool_state.hpp"

namespace ullage::detail {

struct PrivateRequest {
  Bytes size = 0;
  Stream stream{};
  PrivatePoolId pool = kNoPool;

  /// A live block that is moving to memory which another process can map.
  Address replaces = 0;
};

/// Gets segments for a framework's private pools, within the budget, and gives them back.
/// Thread-safe. It calls a source with no lock held.
class Segments {
 public:
  explicit Segments(PoolState& state) noexcept
      : state_(state), framework_(*state.framework), pools_(framework_.private_pools) {}

  /// A refusal is not yet counted.
  Result<Block, Refusal> allocate(const PrivateRequest& request);

  /// Places a block in a private pool that lends its space when memory is short.
  std::optional<Block> borrow(Bytes size, Stream stream);

  /// Gives back the empty segments of the private pools that have no user: of one, or of all for
  /// `kNoPool`. It does nothing during a capture. Returns whether there were any.
  bool release_unused(PrivatePoolId only);

  /// Gives back every unused segment as a request's last resort, and counts that as a retry.
  bool release_for_a_retry();

 private:
  std::optional<Block> place(const PrivateRequest& request);
  Result<Block, Refusal> add_segment(const PrivateRequest& request);
  Result<Block, Refusal> add_segment_of_pages(const PrivateRequest& request);

  /// It requires the whole pool's lock.
  Block admit(Placed placed, const PrivateRequest& request);

  PoolState& state_;
  FrameworkState& framework_;
  PrivatePools& pools_;
};

}  // namespace ullage::detail
