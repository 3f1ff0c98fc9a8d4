#pragma once

#include <optional>

#include "placement/request.hpp"
#include "placement/span.hpp"

namespace ullage::detail {

/// Free addresses where a block would fit, once they all had pages.
struct Site {
  Span* first = nullptr;  ///< The span in which `extent` begins.
  Range extent;           ///< The block, widened to whole pages where it has none yet.
  Bytes missing = 0;      ///< How much of the extent has no pages.
};

/// The site that needs the fewest new pages, in time proportional to the free spans beside vacant
/// ones. `request` is already rounded: its size to the granule, its alignment to at least that.
std::optional<Site> find_site(const SpanList& vacant, Request request, Bytes page) noexcept;

}  // namespace ullage::detail
