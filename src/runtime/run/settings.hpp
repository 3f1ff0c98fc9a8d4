#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/bytes.hpp"
#include "ullage/result.hpp"

namespace ullage::detail {

/// What `ullage run` tells the processes below it. It travels in their environment.
struct RunSettings {
  std::string folder;  ///< Private to the run. It holds each process's counters.
  std::optional<Bytes> host_budget;
  bool huge_pages = true;
  std::optional<std::string> record_path;  ///< Absolute.

  /// Names and values. All are always set, so a run inside another inherits nothing from it.
  [[nodiscard]] std::vector<std::pair<std::string, std::string>> to_environment() const;

  /// Nothing if this process is not under `ullage run`; an error if that is another version.
  static Result<std::optional<RunSettings>> from_environment();

  /// Where a process's trace goes: the first to record has the path itself, and any other adds its
  /// own `name` before the extension.
  [[nodiscard]] std::string trace_path(bool is_first, const std::string& name) const;
};

}  // namespace ullage::detail
