#pragma once

#include <memory>

namespace ullage::detail {

class DevicePool;

/// Something that keeps freed blocks for itself, and gives them up when their pool runs short.
class Reclaimer {
 public:
  /// Frees the blocks of `pool` that it keeps. No lock is held.
  virtual void release(const DevicePool* pool) noexcept = 0;

 protected:
  ~Reclaimer() = default;
};

/// It stays registered for as long as it lives.
void register_cache(const std::shared_ptr<Reclaimer>& cache);

/// Empties every cache of the blocks of `pool`, or of every pool if that is null.
void release_caches(const DevicePool* pool) noexcept;

}  // namespace ullage::detail
