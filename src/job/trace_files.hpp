#pragma once

#include <optional>
#include <string>

#include "trace/records.hpp"

namespace ullage::detail {

/// The process that a trace is of. Nothing if the file is no trace, or records no process.
std::optional<trace::Process> process_in_trace(const std::string& path);

/// Adds `.old` to the name of an earlier run's trace, which may be the only record of a failure.
/// Returns false if a process is still recording there.
bool set_trace_aside(const std::string& path);

}  // namespace ullage::detail
