#include "backend/host/host_pages.hpp"

#include <algorithm>
#include <cstring>
#include <new>

#include "backend/host/system_memory.hpp"

namespace ullage::detail {
namespace {

constexpr std::uint64_t kFewestCallsPerCount = 256;
constexpr std::uint64_t kCallsPerCountWhenScarce = 4096;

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

HostPages::HostPages(Bytes large_page, bool allows_huge_pages)
    : large_page_(large_page),
      small_page_(os::page_size()),
      // Some ARM kernels have huge pages of 512 MiB, and one write would bring in all of that.
      wants_huge_pages_(allows_huge_pages && os::huge_page_size() == large_page),
      has_a_choice_(wants_huge_pages_ && os::huge_pages_need_advice()),
      states_(large_page) {}

void HostPages::use_small(Range block) noexcept {
  const auto is_small = [this](Address page) { return states_[page] == PageState::small; };
  states_.for_each_run(block.touched_pages(large_page_), is_small, [&](Range run, bool is_done) {
    if (!is_done) {
      advise(run, PageState::small);
      // Huge pages that are there already would stay, and each write would pin a whole one.
      os::drop_pages(run.within(block.whole_pages(large_page_)));
    }
  });
}

void HostPages::use_small_if_new(Range block) noexcept {
  const auto is_new = [this](Address page) {
    return states_[page] == PageState::fresh || states_[page] == PageState::mixed;
  };
  states_.for_each_run(block.touched_pages(large_page_), is_new, [&](Range run, bool is_due) {
    if (is_due) {
      advise(run, PageState::small);
    }
  });
}

void HostPages::use_huge(Range block) noexcept {
  const auto is_advised = [this](Address page) {
    PageState& state = states_[page];
    state = state == PageState::fresh ? PageState::huge : state;
    return state == PageState::huge;
  };
  states_.for_each_run(block.touched_pages(large_page_), is_advised, [&](Range run, bool is_done) {
    const Range whole = run.within(block.whole_pages(large_page_));
    if (!is_done && !whole.empty()) {
      // A new huge page costs half as much as having the kernel join the small ones.
      os::drop_pages(whole);
      advise(whole, PageState::huge);
    }
  });
}

void HostPages::forget_advice(Range block) noexcept {
  states_.set(block, PageState::mixed);
}

void HostPages::reset_attributes(Range block) const noexcept {
  if (has_foreign_attributes_) {
    os::reset_attributes(block.touched_pages(small_page_));
  }
}

bool HostPages::is_dense(Range range) noexcept {
  const Range pages = range.whole_pages(os::page_size());
  return os::reports_presence() && os::bytes_present(pages) >= pages.size() - pages.size() / 4;
}

void HostPages::offer(Range idle) noexcept {
  // Writing to offered small pages again is nearly as slow as a fault, and to a huge one is free.
  const auto deserves_huge_page = [this](Address page) {
    const bool is_small = states_[page] == PageState::small || states_[page] == PageState::mixed;
    return has_a_choice_ && is_small && is_dense(Range::sized(page, large_page_));
  };
  states_.for_each_run(idle, deserves_huge_page, [&](Range run, bool is_promoted) {
    if (is_promoted) {
      use_huge(run);
    } else {
      os::offer_pages(run);
    }
  });
}

void HostPages::offer_part(Range idle, bool at_once) noexcept {
  if (idle.empty()) {
    return;
  }
  // Offering part of a huge page splits it. Dropping the part would not, nor free any memory.
  os::offer_pages(idle);
  if (at_once) {
    os::drop_pages(idle);
  }
  // The kernel would otherwise fill the page again, in the background.
  advise(idle.touched_pages(large_page_), PageState::small);
}

void HostPages::note_committed(Range range) noexcept {
  os::use_huge_pages(range, wants_huge_pages_);
  states_.set(range, PageState::fresh);
}

void HostPages::advise(Range pages, PageState state) noexcept {
  if (mappings_.take()) {
    os::use_huge_pages(pages, state == PageState::huge);
    states_.set(pages, state);
  }
}

bool MappingLimit::take() noexcept {
  const std::lock_guard guard(mutex_);
  try {
    if (calls_until_count_ == 0) {
      count();
    }
  } catch (const std::bad_alloc&) {
    return false;
  }
  --calls_until_count_;
  return !scarce_;
}

void MappingLimit::count() {
  constexpr std::uint64_t kUsualLimit = 65530;
  const std::uint64_t limit = os::mapping_limit().value_or(kUsualLimit);
  const std::uint64_t left_for_others = limit / 4;
  const std::uint64_t room = excess_over(limit - left_for_others, os::mapping_count().value_or(0));
  const std::uint64_t calls = room / os::kMostMappingsPerCall;
  scarce_ = calls < kFewestCallsPerCount;
  calls_until_count_ = scarce_ ? kCallsPerCountWhenScarce : calls;
}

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
