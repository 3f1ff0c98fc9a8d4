#pragma once

#include <functional>
#include <unordered_map>
#include <vector>

#include "pool/framework_state.hpp"
#include "streams/device_streams.hpp"

namespace ullage::detail {

/// A stream that a framework names only by its handle, on this device or on a peer.
struct StreamUse {
  DeviceStreams* device = nullptr;
  Stream stream;

  friend bool operator==(const StreamUse&, const StreamUse&) = default;
};

/// Blocks that other streams use, and those of them that are freed but must wait for that work.
/// It requires the whole pool's lock, or for `add_use` of a framework's block, the framework's.
class PendingFrees {
 public:
  /// The block's free will wait for the work that the stream has by then.
  void add_use(Span& block, const StreamView& view);
  void add_use(Span& block, StreamUse use);

  /// The block's free will wait for `fence`.
  void add_use(Span& block, Fence fence);

  /// Gives `successor` the uses that the live block at `address` has.
  void copy_uses(Address address, Span& successor);

  /// Sets a live block aside until `last_use`, which may be null, and its other uses have passed.
  /// If it throws, the block is still live.
  void add(Arena& arena, Span& block, Fence last_use, DeviceStreams& streams);

  /// Makes idle the blocks whose work is over, and returns whether there were any. It first calls
  /// `uses_ended` for each of a framework's that other streams used.
  bool collect(const std::function<void(const Span&)>& uses_ended);

  /// Adds the fences that freed blocks wait for.
  void list_fences(std::vector<Fence>& fences);

  /// Adds the fences that live blocks will wait for.
  void list_uses(std::vector<Fence>& fences) const;

  [[nodiscard]] Bytes bytes() const noexcept { return bytes_; }

 private:
  struct Uses {
    std::vector<std::shared_ptr<Timeline>> timelines;
    std::vector<StreamUse> streams;
    std::vector<Fence> fences;
  };

  struct Wait {
    Fence fence;         ///< Null until `stream` can be marked, which is not during a capture.
    StreamUse stream{};  ///< Unset unless it is a framework's.
  };

  struct Pending {
    Arena* arena = nullptr;
    Span* span = nullptr;
    std::vector<Wait> waits;
  };

  /// Gives a fence to the waits that a capture kept from having one.
  void mark_late();

  std::unordered_map<Address, Uses> uses_;
  std::vector<Pending> pending_;  ///< The oldest first.
  Bytes bytes_ = 0;
};

}  // namespace ullage::detail
