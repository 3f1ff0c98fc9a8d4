#pragma once

#include <optional>

#include "placement/request.hpp"
#include "placement/size_bins.hpp"

namespace ullage::detail {

/// Free addresses where a block would fit, once they all had pages.
struct Site {
  Span* first = nullptr;  ///< The span in which `extent` begins.
  Range extent;           ///< The block, widened to whole pages where it has none yet.
  Bytes missing = 0;      ///< How much of the extent has no pages.
};

// For both, `request` is already rounded: its size to the granule, its alignment to at least that.

/// The site that begins in the free span `first`, if the block fits there.
std::optional<Site> site_at(Span& first, Request request, Bytes page) noexcept;

/// The site that needs the fewest new pages. The search is bounded, so among very many holes it may
/// miss a site: that costs moves or addresses, but never memory.
std::optional<Site> find_site(const SizeBins& vacant, Request request, Bytes page) noexcept;

}  // namespace ullage::detail
