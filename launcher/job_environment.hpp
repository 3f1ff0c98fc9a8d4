#pragma once

#include "job/settings.hpp"

namespace ullage::cli {

/// Changes this process's environment so that its children load the hooks, with `settings`.
Status prepare_job_environment(const detail::RunSettings& settings);

}  // namespace ullage::cli
