#pragma once

#include <vector>

#include "commands/report/frame_table.hpp"

// The data behind the two pictures in a report.

namespace ullage::commands {

/// Where the live blocks lie once `count` events have happened, and the gaps between them.
///
/// Its regions are a snapshot's segments. A trace does not say which addresses have pages, so there
/// they are clusters of blocks. Neighbours too small to see are joined, to leave about
/// `most_pieces`.
Json address_map_json(const analysis::Recording& recording, const analysis::DeviceHistory& device,
                      std::size_t count, std::size_t most_pieces, FrameTable& frames);

/// Live and reserved bytes through a history, and the live bytes of each of `sites`.
///
/// With more events than `most_points`, each point stands for a run of them, and is taken where
/// that run had the most live. So no peak is lost. Columns that change slowly hold differences.
Json timeline_json(const analysis::CallStacks& stacks, const analysis::DeviceHistory& device,
                   const std::vector<analysis::FrameId>& sites, std::size_t most_points,
                   FrameTable& frames);

}  // namespace ullage::commands
