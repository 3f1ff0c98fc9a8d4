#pragma once

#include <vector>

#include "pool/arena.hpp"

namespace ullage::detail {

/// How much the arenas hold in whole pages that no live block touches.
Bytes idle_page_bytes(const Arenas& arenas, Bytes page) noexcept;

enum class IdleOrder {
  least_useful_first,  ///< Small spans first, which leaves room for large blocks.
  fewest_calls,        ///< Large spans first.
};

/// Claims `wanted` bytes of idle pages, rounded up to a page, or all that there are.
std::vector<Claim> claim_idle_pages(const Arenas& arenas, Bytes wanted, Bytes page,
                                    IdleOrder order);

}  // namespace ullage::detail
