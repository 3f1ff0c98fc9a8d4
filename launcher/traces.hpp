#pragma once

#include <vector>

#include "launcher/process_roll.hpp"
#include "launcher/request.hpp"

namespace ullage::cli {

/// Puts a finished job's traces in order. Each rank's main process gets that rank's name, helpers'
/// and workers' traces go if they tell nothing, and an earlier run's are set aside. The path that
/// the user gave is left with a valid trace, even if nothing was recorded.
void arrange_traces(const RunRequest& request, std::vector<PoolSummary>& pools);

}  // namespace ullage::cli
