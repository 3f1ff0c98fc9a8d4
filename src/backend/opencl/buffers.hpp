#pragma once

#include <map>
#include <mutex>

#include "backend/opencl/api.hpp"
#include "core/range.hpp"

namespace ullage::detail::opencl {

/// A context's slabs, and the sub-buffers in them. OpenCL has no addresses, so each slab is given
/// numbers that stand for them. Thread-safe.
///
/// Two queues may not use one buffer at once, even in different places. So a slab is never used
/// itself: all work on a block goes through a sub-buffer that covers just that block.
class Buffers {
 public:
  explicit Buffers(const Target& target) noexcept : target_(target), api_(*target.api) {}

  Result<Address> add_slab(Bytes size);
  void remove_slab(Range range) noexcept;

  /// Made on first use, and kept until another block overlaps it, since steps repeat.
  Result<Buffer> of_block(Range block);

 private:
  struct SubBuffer {
    Buffer buffer = nullptr;
    Address end = 0;
  };

  Result<Buffer> create_slab(Bytes size);
  void drop_sub_buffers(Range range) noexcept;

  const Target& target_;
  const Api& api_;

  /// Taken before `mutex_`, and held while the driver makes a slab.
  std::mutex growth_mutex_;
  Bytes held_ = 0;

  std::mutex mutex_;
  std::map<Address, Buffer> slabs_;
  std::map<Address, SubBuffer> sub_buffers_;
};

/// Host memory that the driver allocates, mapped once. That is how OpenCL drivers are asked to pin
/// memory, though none promises to. Thread-safe.
class PinnedBuffers {
 public:
  explicit PinnedBuffers(const Target& target) noexcept : target_(target), api_(*target.api) {}

  /// Takes `Target::alignment` bytes more than `size`, since a mapping may be less well aligned.
  Result<Address> add_slab(Bytes size);
  void remove_slab(Range range) noexcept;

  [[nodiscard]] bool contains(Address address);

 private:
  struct Slab {
    Buffer buffer = nullptr;
    void* mapping = nullptr;
    Address end = 0;
  };

  const Target& target_;
  const Api& api_;

  std::mutex mutex_;
  std::map<Address, Slab> slabs_;
};

}  // namespace ullage::detail::opencl
