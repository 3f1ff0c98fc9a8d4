#pragma once

#include <cstddef>
#include <cstdint>

namespace ullage {

namespace detail {
struct BlockAccess;
}  // namespace detail

/// A queue of device work, named by the driver's own handle; null is the default stream.
/// The host queues no work, so there a stream only labels the call in a trace.
struct Stream {
  void* handle = nullptr;

  friend bool operator==(Stream, Stream) = default;
};

/// Names one allocation. It owns nothing: copy it freely, and free it once.
class Block {
 public:
  /// The empty block. Freeing it does nothing.
  Block() = default;

  /// The first byte, or null if the block is empty or its device has no addresses.
  [[nodiscard]] void* data() const noexcept { return data_; }

  /// The bytes that were asked for.
  [[nodiscard]] std::size_t size() const noexcept { return size_; }

 private:
  friend struct detail::BlockAccess;

  void* data_ = nullptr;
  std::size_t size_ = 0;
  std::uint64_t serial_ = 0;
  std::uint64_t arena_ = 0;
};

}  // namespace ullage
