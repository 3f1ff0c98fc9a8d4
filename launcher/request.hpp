#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "job/settings.hpp"
#include "launcher/command_line.hpp"

namespace ullage::cli {

/// What the user asked of `ullage run`.
struct RunRequest {
  std::vector<std::string> command;
  detail::RunSettings settings;
  bool records = false;  ///< Whether the trace is its own, and not that of a run around it.
  std::filesystem::file_time_type record_path_time;  ///< When what was there was last written.
  std::optional<std::string> summary_path;
  bool summary_is_in_job_output = false;  ///< As with /dev/stdout.
};

/// Applies the options, and checks everything that can be checked before the job starts.
/// `host_total` is what a percentage is of.
Result<RunRequest> read_run_request(const CommandLine& line,
                                    std::optional<detail::Bytes> host_total);

}  // namespace ullage::cli
