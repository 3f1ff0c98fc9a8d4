#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "ullage/error.hpp"

namespace ullage::cli {

inline constexpr int kExitFailure = 1;
inline constexpr int kExitBadUsage = 2;

// As a shell reports them.
inline constexpr int kExitCannotExecute = 126;
inline constexpr int kExitNotFound = 127;
inline constexpr int kExitSignalBase = 128;

/// The folder of the running program, with links resolved.
std::filesystem::path own_folder();

/// Returns only if the command cannot be run, and then gives the `errno`.
int replace_this_process(std::vector<std::string> command);

/// Explains a failed `exec`. The error's driver code is `error_number`.
Error cannot_run(const std::string& program, int error_number);

/// Tells the user of an error from `cannot_run`, and returns what a shell would exit with.
int fail_to_run(const Error& failed_exec);

}  // namespace ullage::cli
