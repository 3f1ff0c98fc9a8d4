#pragma once

#include <cstddef>

#include "core/bytes.hpp"

/// What the readers refuse to go past. docs/replay.md lists these.
namespace ullage::detail::analysis {

/// The size of a file, after decompression.
inline constexpr Bytes kLargestRecording = 4 * kGiB - 1;

inline constexpr std::size_t kMostEvents = 50'000'000;
inline constexpr std::size_t kMostDevices = 1024;
inline constexpr std::size_t kMostStreams = 4096;
inline constexpr Bytes kMostDeviceMemory = 4096 * kGiB;

inline constexpr std::size_t kMostFrames = 1'000'000;
inline constexpr std::size_t kMostStackEntries = 200'000'000;

// A longer name or a deeper stack is cut short, and not refused.
inline constexpr std::size_t kLongestName = 2048;
inline constexpr std::size_t kDeepestStack = 2048;

inline constexpr std::size_t kDeepestNesting = 64;
inline constexpr std::size_t kMostPickledObjects = 100'000'000;
inline constexpr Bytes kLongestPickledText = 16 * kMiB;

}  // namespace ullage::detail::analysis
