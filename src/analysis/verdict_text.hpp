#pragma once

#include <string>

#include "analysis/findings.hpp"

// The verdict in words. They are here, and not in the command's Python, because the launcher prints
// them too, after a job that died of memory.

namespace ullage::detail::analysis {

/// The verdict on the device that was refused, or else the fullest. Its sentences are wrapped to
/// `width` columns.
std::string verdict_text(const Recording& recording, std::size_t width);

/// A cure's advice, and what that saves.
std::string describe_cure(const Cure& cure);

/// Like `120 events on 1 stream, from the start`.
std::string describe_history(const DeviceHistory& device);

}  // namespace ullage::detail::analysis
