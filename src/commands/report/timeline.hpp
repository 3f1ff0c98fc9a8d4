#pragma once

#include <vector>

#include "commands/report/frame_table.hpp"

namespace ullage::commands {

/// Live and reserved bytes through a history, and the live bytes of each of `sites`.
///
/// With more events than `most_points`, each point stands for a run of them, and is taken where
/// that run had the most live. So no peak is lost. Columns that change slowly hold differences.
Json timeline_json(const analysis::CallStacks& stacks, const analysis::DeviceHistory& device,
                   const std::vector<analysis::FrameId>& sites, std::size_t most_points,
                   FrameTable& frames);

}  // namespace ullage::commands
