#pragma once

#include <string>
#include <vector>

#include "ullage/error.hpp"

namespace ullage::cli {

/// Returns only if the command cannot be run, and then gives the `errno`.
int replace_this_process(std::vector<std::string> command);

/// Explains a failed `exec`. The error's driver code is `error_number`.
Error cannot_run(const std::string& program, int error_number);

/// What a shell would exit with after that error.
int exit_code_for(const Error& failed_exec) noexcept;

}  // namespace ullage::cli
