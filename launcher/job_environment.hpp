#pragma once

#include "job/settings.hpp"

namespace ullage::cli {

/// Turns on PyTorch's expandable segments in the job's environment, where other libraries look for
/// them too. If they would not work here, it says why and chooses the native mode.
void try_expandable_segments(detail::RunSettings& settings);

/// Changes this process's environment so that its children load the hooks, with `settings`. Throws
/// `Error`.
void prepare_job_environment(const detail::RunSettings& settings);

}  // namespace ullage::cli
