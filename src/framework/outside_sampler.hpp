#pragma once

namespace ullage::detail {

/// Under `ullage run --record`, starts putting what a Python process grows by outside the pool in
/// its trace, with the line that caused it. That is small objects, and the allocators that polars
/// and Arrow have built in. A fork stops it, until this is called again.
void sample_outside_pool() noexcept;

}  // namespace ullage::detail
