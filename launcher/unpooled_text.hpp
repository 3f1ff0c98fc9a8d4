#pragma once

#include <string>
#include <vector>

#include "launcher/summary.hpp"

// The summary's words for the memory that the pool did not serve.

namespace ullage::cli {

/// Requires `is_over_budget(summary)`.
std::string over_budget_line(const RunSummary& summary);

/// Nothing if there was little of it.
std::vector<std::string> describe_unpooled_memory(const RunSummary& summary);

}  // namespace ullage::cli
