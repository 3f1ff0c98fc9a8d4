#pragma once

#include <memory>
#include <optional>

#include "backend/backend.hpp"

namespace ullage::detail::analysis {

/// The pages that a pool with this budget would have on a GPU, over a driver that only counts its
/// calls. HIP cannot mix page sizes.
std::unique_ptr<Backend> make_counted_gpu(Bytes budget, bool is_cuda);

/// How many calls that driver has had on this thread. Nothing in a build with no GPU back end.
std::optional<std::uint64_t> counted_gpu_calls() noexcept;

}  // namespace ullage::detail::analysis
