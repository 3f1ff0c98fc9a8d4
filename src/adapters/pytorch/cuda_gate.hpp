#pragma once

#include "core/range.hpp"

// Stands between PyTorch's own CUDA allocator and the driver. It counts what the allocator takes,
// and answers "out of memory" past the budget, as a smaller device would. So PyTorch frees its
// cache and tries again by its own rules, and none of its settings has to change.

namespace ullage::detail {

/// Requires a `NativeGpu` for each device. Returns false if this PyTorch does not call CUDA's
/// runtime through the dynamic loader.
bool open_cuda_gate();

/// Counts a segment that the allocator took before the gate was opened.
void count_earlier_segment(int device, Range segment, bool is_expandable);

}  // namespace ullage::detail
