#pragma once

#include <map>
#include <mutex>

#include "backend/opencl/api.hpp"
#include "core/range.hpp"

namespace ullage::detail::opencl {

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
