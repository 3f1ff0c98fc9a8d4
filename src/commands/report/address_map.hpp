#pragma once

#include "commands/report/frame_table.hpp"

namespace ullage::commands {

/// Where the live blocks lie once `count` events have happened, and the gaps between them.
///
/// Its regions are a snapshot's segments. A trace does not say which addresses have pages, so there
/// they are clusters of blocks. Neighbours too small to see are joined, to leave about
/// `most_pieces`.
Json address_map_json(const analysis::Recording& recording, const analysis::DeviceHistory& device,
                      std::size_t count, std::size_t most_pieces, FrameTable& frames);

}  // namespace ullage::commands
