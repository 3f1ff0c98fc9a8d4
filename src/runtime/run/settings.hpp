#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/bytes.hpp"
#include "ullage/pool.hpp"
#include "ullage/result.hpp"

namespace ullage::detail {

/// The name that a GPU's budget is kept under, so that `cuda:00` is `cuda:0`. Unset if it is none.
std::optional<std::string> budgeted_gpu_name(std::string_view text);

/// The rank that a launcher such as torchrun gave this process.
std::optional<std::uint64_t> launcher_rank() noexcept;

/// The same, but 0 unless the launcher says that there are others.
std::uint64_t rank_among_others() noexcept;

/// How many ranks the launcher started on this machine; at least 1.
std::uint64_t local_rank_count() noexcept;

/// What `ullage run` tells the processes below it. It travels in their environment.
struct RunSettings {
  std::string folder;  ///< Private to the run. It holds each process's counters.
  std::optional<Bytes> host_budget;

  // These sizes are as they were typed, since a percentage depends on the device.
  std::map<std::string, std::string> gpu_budgets;
  std::optional<std::string> bare_budget;  ///< For the GPUs if the framework sees any.
  std::optional<Bytes> bare_budget_on_host;

  std::optional<std::string> allocator;  ///< "native", "expandable" or "ullage".
  bool huge_pages = true;
  std::optional<std::string> record_path;  ///< Absolute.
  std::optional<SpillOptions> spill;       ///< Its folder is always set, and absolute.

  /// What binds the host until a framework has seen a GPU.
  [[nodiscard]] std::optional<Bytes> first_host_budget() const {
    return host_budget ? host_budget : bare_budget_on_host;
  }

  /// Names and values. All are always set, so a run inside another inherits nothing from it.
  [[nodiscard]] std::vector<std::pair<std::string, std::string>> to_environment() const;

  /// Nothing if this process is not under `ullage run`; an error if that is another version.
  static Result<std::optional<RunSettings>> from_environment();

  /// Where a process's trace goes. A `label` that is not empty goes before the extension.
  [[nodiscard]] std::string trace_path(const std::string& label) const;
};

}  // namespace ullage::detail
