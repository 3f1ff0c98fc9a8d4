#pragma once

#include <span>

#include "core/range.hpp"

namespace ullage::detail {

/// Estimates, from a sample, how much of this process's `ranges` is in huge pages that were written
/// in only a few places. Small pages would not have taken most of that memory.
///
/// Gives 0 when the amount is too small to tell from pages that are being filled just now. The
/// ranges may change meanwhile: they are read through the kernel, which cannot fault.
Bytes estimate_barely_written(std::span<const Range> ranges, Bytes huge_page);

}  // namespace ullage::detail
