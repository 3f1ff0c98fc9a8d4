#pragma once

#include <optional>

#include "placement/size_bins.hpp"

namespace ullage::detail {

/// Free addresses where a block would fit, once they all had pages.
struct GrowthRange {
  Span* first = nullptr;  ///< The span in which `extent` begins.
  Range extent;           ///< The block, widened to whole pages where it has none yet.
  Bytes missing = 0;      ///< How much of the extent has no pages.
};

// Here a `request` is already rounded: its size to the granule, its alignment to at least that.

/// The growth range that begins in the free span `first`, if the block fits there.
std::optional<GrowthRange> growth_range_at(Span& first, Request request, Bytes page) noexcept;

/// The growth range that needs the fewest new pages. The search is bounded, so among very many
/// holes it may miss a growth range: that costs moves or addresses, but never memory.
std::optional<GrowthRange> find_growth_range(const SizeBins& vacant, Request request,
                                             Bytes page) noexcept;

}  // namespace ullage::detail
