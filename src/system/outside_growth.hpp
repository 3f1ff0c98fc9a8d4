#pragma once

#include <cstdint>

#include "backend/host/system_memory.hpp"

namespace ullage::detail {

/// Notices when the process grows outside its pools.
///
/// The kernel does not say how much of the resident memory is the pools', and a pool does not know
/// which of its pages have been touched. So there are two signals, neither of which a pool raises
/// by reusing pages: memory mapped elsewhere, which is exact but misses what was mapped earlier and
/// filled now; and resident memory beyond all that the pools could hold, which catches that.
class OutsideGrowth {
 public:
  /// Growth below this waits until it adds up, so that a heap that breathes is left alone.
  static constexpr Bytes kLeastReported = 8 * kMiB;

  /// Takes a reading. Returns the growth not yet reported, measured from the lowest point since.
  Bytes observe(const os::ProcessMemory& process, Bytes in_pools) noexcept;

 private:
  using Signed = std::int64_t;

  bool has_reading_ = false;
  Signed last_mapped_ = 0;
  Signed lowest_mapped_ = 0;
  Signed known_resident_ = 0;
};

}  // namespace ullage::detail
