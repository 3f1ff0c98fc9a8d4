#pragma once

namespace ullage::detail {

/// Under `ullage run --record`, starts putting what a Python process grows by outside the pool in
/// its trace, with the line that caused it. That is small objects, and the allocators that polars
/// and Arrow have built in.
void sample_outside_pool() noexcept;

/// Ends the thread that `sample_outside_pool` started, until that is called again.
void stop_sampling_outside_pool() noexcept;

}  // namespace ullage::detail
