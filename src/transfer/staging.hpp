#pragma once

#include <memory>
#include <mutex>
#include <span>

#include "backend/device.hpp"
#include "pool/pool_core.hpp"

namespace ullage::detail {

/// Passes large copies of pageable memory through a ring of pinned buffers, so that the host copies
/// one piece while the device copies another. One serves a whole device. Thread-safe.
class Staging {
 public:
  static constexpr Bytes kPiece = 2 * kMiB;
  static constexpr std::size_t kPiecesInRing = 3;

  /// Each copy goes round the ring, and so waits for its stream. That bounds the pinned memory.
  static constexpr Bytes kLeastWorthStaging = 8 * kMiB;

  Staging(DeviceContext& context, DeviceStreams& streams) noexcept
      : context_(context), streams_(streams) {}

  /// Queues an upload, and has read all of `from` on return. With no pinned memory it is direct.
  Status upload(std::span<const std::byte> from, Place to, Stream stream);

  /// Downloads, and has written all of `to` on return. A small download is direct.
  Status download(Place from, std::span<std::byte> to, Stream stream);

 private:
  class Ring;

  /// Null if there is no pinned memory to be had.
  PoolCore* pool();

  DeviceContext& context_;
  DeviceStreams& streams_;

  std::mutex mutex_;
  std::unique_ptr<SlabBackend> pinned_;
  std::unique_ptr<PoolCore> pool_;
};

}  // namespace ullage::detail
