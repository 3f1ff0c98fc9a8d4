#pragma once

#include "core/range.hpp"

namespace ullage::detail {

/// Zeroes a block of private memory that begins on a page, and brings in no whole page that was not
/// there. It is not for a file's pages, which keep their contents when they are dropped.
void zero_fill(Range block) noexcept;

}  // namespace ullage::detail
