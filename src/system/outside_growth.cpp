#include "system/outside_growth.hpp"

#include <algorithm>

namespace ullage::detail {

Bytes OutsideGrowth::observe(const os::ProcessMemory& process, Bytes in_pools) noexcept {
  // gVisor does not say how much is writable.
  const auto mapped = static_cast<Signed>(
      process.writable == 0 ? 0 : process.writable + process.resident_shared - in_pools);
  const auto resident = static_cast<Signed>(process.resident_anonymous - in_pools);
  if (!has_reading_) {
    has_reading_ = true;
    last_mapped_ = mapped;
    lowest_mapped_ = mapped;
    known_resident_ = resident;
  }

  // `resident` also dips whenever a pool takes pages that it has yet to touch, so only an
  // unmapping shows that the rest of the process has shrunk.
  known_resident_ -= std::max<Signed>(last_mapped_ - mapped, 0);
  last_mapped_ = mapped;
  lowest_mapped_ = std::min(lowest_mapped_, mapped);

  const auto growth =
      static_cast<Bytes>(std::max(mapped - lowest_mapped_, resident - known_resident_));
  if (growth < kLeastReported) {
    return 0;
  }
  lowest_mapped_ = mapped;
  known_resident_ = std::max(known_resident_, resident);
  return growth;
}

}  // namespace ullage::detail
