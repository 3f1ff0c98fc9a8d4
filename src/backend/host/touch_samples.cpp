#include "backend/host/touch_samples.hpp"

#include <utility>

#include "backend/host/system_memory.hpp"

namespace ullage::detail {
namespace {

/// Odd, so that samples do not all fall on the same part of equal blocks.
constexpr Bytes kLeastPagesPerSample = 31;

/// One or two may simply be in the middle of being filled.
constexpr int kFewestSparseSamples = 3;

}  // namespace

std::vector<Address> TouchSamples::take_from(Range range) {
  std::vector<Address> taken;
  // The last page is left out: a block seldom fills it.
  const Range pages = range.whole_pages(large_page_);
  for (Address page = pages.begin; page + large_page_ < pages.end; page += large_page_) {
    // Samples thin out as they add up, since each costs two mappings.
    if (++pages_since_sample_ >= kLeastPagesPerSample + 2 * (samples_.size() / 8)) {
      samples_[page] = std::exchange(pages_since_sample_, 0);
      taken.push_back(page);
    }
  }
  return taken;
}

void TouchSamples::forget(Range range) noexcept {
  const Range pages = range.touched_pages(large_page_);
  samples_.erase(samples_.lower_bound(pages.begin), samples_.lower_bound(pages.end));
}

Bytes TouchSamples::barely_written() const noexcept {
  Bytes waste = 0;
  int sparse_samples = 0;
  for (const auto& [page, weight] : samples_) {
    // An untouched huge page costs nothing either.
    const Bytes touched = os::bytes_present(Range::sized(page, large_page_));
    if (touched > 0 && touched <= large_page_ / 2) {
      waste += (large_page_ - touched) * weight;
      ++sparse_samples;
    }
  }
  return sparse_samples >= kFewestSparseSamples ? waste : 0;
}

}  // namespace ullage::detail
