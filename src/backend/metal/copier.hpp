#pragma once

#include <cstddef>
#include <mutex>
#include <span>

#include "backend/metal/command_stream.hpp"

namespace ullage::detail::metal {

/// One end of a copy. Private memory has only a buffer, pageable memory only a pointer, and shared
/// memory both.
struct End {
  Object buffer = nullptr;
  Bytes offset = 0;
  std::byte* host = nullptr;

  /// An offset where padding begins, which may be overwritten. Zero if there is none.
  Bytes padding = 0;

  [[nodiscard]] End after(Bytes count) const noexcept {
    return {buffer, offset + count, host != nullptr ? host + count : nullptr, padding};
  }
};

/// Copies and fills any bytes in one stream's order, though a blit moves only whole words. What no
/// blit can do goes through the host, which then waits for the stream.
class Copier {
 public:
  /// `patch_mutex` is the device's one lock for rewriting part of a word.
  Copier(const Gpu& gpu, std::shared_ptr<CommandStream> stream, std::mutex& patch_mutex) noexcept
      : gpu_(gpu), stream_(std::move(stream)), patch_mutex_(patch_mutex) {}

  Status copy(End from, End to, Bytes size);
  Status fill(End to, Bytes size, std::byte value);

 private:
  Status copy_by_host(End from, End to, Bytes size);
  Status relay(End from, End to, Bytes size);

  // Copies between the host and private memory, which the host cannot address.
  Status read(End from, std::span<std::byte> to);
  Status write(std::span<const std::byte> from, End to);
  Status write_words(std::span<const std::byte> from, End to);
  Status patch(std::span<const std::byte> from, End to);

  const Gpu& gpu_;
  const std::shared_ptr<CommandStream> stream_;
  std::mutex& patch_mutex_;
};

}  // namespace ullage::detail::metal
