#pragma once

#include <string>

#include "ullage/result.hpp"

namespace ullage::detail {

/// Fails, and says why, unless PyTorch's expandable segments would work on every visible GPU. It
/// starts CUDA and makes contexts, so call it in a process that is about to end.
Status probe_expandable_segments();

/// What other libraries read to learn of PyTorch's settings, and what PyTorch reads first.
inline constexpr const char* kPytorchSettingsVariable = "PYTORCH_CUDA_ALLOC_CONF";

/// The settings that are in the environment, with expandable segments turned on.
std::string settings_with_expandable_segments();

}  // namespace ullage::detail
