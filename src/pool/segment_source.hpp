#pragma once

#include <cstddef>
#include <utility>

// PyTorch's shim includes this too, on the user's machine, so it includes nothing else of ours.

namespace ullage {

/// Names a private pool, as a graph or a `MemPool` has.
using PrivatePoolId = std::pair<unsigned long long, unsigned long long>;

inline constexpr PrivatePoolId kNoPool{0, 0};

/// Where a private pool's memory comes from. It is called with no lock held.
class SegmentSource {
 public:
  virtual ~SegmentSource() = default;

  /// Null if it has none.
  virtual void* take(std::size_t size, void* stream) noexcept = 0;
  virtual void give_back(void* segment, std::size_t size) noexcept = 0;
};

}  // namespace ullage
