#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace ullage::bench {

/// Allocates `size` bytes into a slot, or frees that slot if `size` is 0.
struct Step {
  std::size_t slot = 0;
  std::uint64_t size = 0;
};

/// What each contender does. `setup` runs once; `loop` is timed, and can run again and again.
struct Script {
  std::vector<Step> setup;
  std::vector<Step> loop;
  std::size_t slots = 0;
};

/// The allocations and frees of these traces, one after another. Throws if one cannot be read.
Script replay_of(const std::vector<std::string>& trace_paths);

/// `script`, after a setup that leaves `live` more blocks in place, with free holes between them.
Script among_live_blocks(Script script, std::size_t live);

Script one_block(std::uint64_t size);

/// Frees any one of `live` blocks and allocates another: the worst case for the processor's cache.
Script random_frees(std::size_t live);

}  // namespace ullage::bench
