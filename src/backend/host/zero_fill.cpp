#include "backend/host/zero_fill.hpp"

#include <algorithm>
#include <cstring>

#include "backend/host/system_memory.hpp"

namespace ullage::detail {
namespace {

/// Writing zeros beats faulting pages in again, unless the block is then left untouched. glibc bets
/// on the first up to this size, and on the second above it.
constexpr Bytes kMostBytesToOverwrite = 32 * kMiB;

void overwrite(Range range) noexcept {
  std::memset(to_pointer(range.begin), 0, range.size());
}

void drop_or_overwrite(Range pages) noexcept {
  // Locked pages cannot be dropped.
  if (os::drop_pages(pages) != 0) {
    overwrite(pages);
  }
}

void zero_what_is_present(Range pages) noexcept {
  const Bytes page = os::page_size();
  const os::PresentPages present = os::find_present(pages);
  const std::size_t count = pages.size() / page;
  for (std::size_t first = 0, end = 0; first < count; first = end) {
    while (end < count && present[end] == present[first]) {
      ++end;
    }
    const Range run{pages.begin + first * page, pages.begin + end * page};
    // An absent page may still have contents, in swap.
    (present[first] ? overwrite : drop_or_overwrite)(run);
  }
}

}  // namespace

void zero_fill(Range block) noexcept {
  const Bytes page = os::page_size();
  const Range pages{block.begin, round_down(block.end, page)};
  overwrite({pages.end, block.end});
  if (pages.size() > kMostBytesToOverwrite || !os::reports_presence()) {
    drop_or_overwrite(pages);
    return;
  }
  const Bytes step = os::kPagesPerQuery * page;
  for (Address start = pages.begin; start < pages.end;) {
    const Address end = std::min(round_up(start + 1, step), pages.end);
    zero_what_is_present({start, end});
    start = end;
  }
}

}  // namespace ullage::detail
