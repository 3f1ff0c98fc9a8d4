#include "doubles/cuda/storage.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "doubles/cuda/rules.hpp"

namespace ullage::testing::driver_model {
namespace {

std::byte* bytes_at(std::uint64_t address) {
  return std::bit_cast<std::byte*>(address);
}

// The memcpy before it has shown these bytes to the sanitizers, which would make this loop crawl.
__attribute__((no_sanitize("address", "thread", "undefined"))) void toggle(std::byte* bytes,
                                                                           std::size_t size,
                                                                           std::byte mask) {
  for (std::size_t i = 0; i < size; ++i) {
    bytes[i] ^= mask;
  }
}

}  // namespace

Pages::Pages(std::size_t size, int protection, std::size_t alignment)
    : mapping_size_(size + alignment - 1) {
  refuse_if(mapping_size_ < size, CUDA_ERROR_OUT_OF_MEMORY);
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  mapping_ = mmap(nullptr, mapping_size_, protection, flags, -1, 0);
  refuse_if(mapping_ == MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY);
  // Otherwise one small copy could make the kernel clear a whole huge page.
  madvise(mapping_, mapping_size_, MADV_NOHUGEPAGE);
  range_ = {(std::bit_cast<std::uint64_t>(mapping_) + alignment - 1) / alignment * alignment, size};
}

Pages::~Pages() {
  munmap(mapping_, mapping_size_);
}

Storage::Storage(std::size_t size, Usage& account)
    : pages_(size, PROT_READ | PROT_WRITE), account_(account) {
  account_.now += size;
  account_.peak = std::max(account_.peak, account_.now);
}

Storage::~Storage() {
  account_.now -= range().size;
  if (shared_file >= 0) {
    close(shared_file);
  }
}

bool Footprint::overlaps(const Footprint& older) const {
  if (!is_aliased) {
    return range.overlaps(older.range);
  }
  return std::ranges::any_of(pieces, [&](const Piece& ours) {
    return std::ranges::any_of(
        older.pieces, [&](const Piece& theirs) { return ours.stored.overlaps(theirs.stored); });
  });
}

void Footprint::fill(std::byte value) const {
  for (const auto& [stored, mask, owner] : pieces) {
    std::memset(bytes_at(stored.begin), std::to_integer<int>(value ^ mask), stored.size);
  }
}

void Footprint::copy_from(const Footprint& source) const {
  auto from = source.pieces.begin();
  std::uint64_t read = 0;
  for (const Piece& to : pieces) {
    for (std::uint64_t written = 0; written < to.stored.size;) {
      const std::uint64_t size = std::min(to.stored.size - written, from->stored.size - read);
      std::byte* target = bytes_at(to.stored.begin + written);
      std::memcpy(target, bytes_at(from->stored.begin + read), size);
      if (to.mask != from->mask) {
        toggle(target, size, to.mask ^ from->mask);
      }
      written += size;
      read += size;
      if (read == from->stored.size) {
        ++from;
        read = 0;
      }
    }
  }
}

void Footprint::flip_last_byte() const {
  if (!pieces.empty()) {
    *bytes_at(pieces.back().stored.end() - 1) ^= std::byte{0xFF};
  }
}

}  // namespace ullage::testing::driver_model
