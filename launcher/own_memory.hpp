#pragma once

#include <map>
#include <optional>
#include <span>

#include "job/counters.hpp"
#include "job/settings.hpp"
#include "system/procfs.hpp"

namespace ullage::cli {

/// One process at its largest.
struct ProcessPeak {
  /// What an interpreter, threads' stacks and libraries' working memory may take, unmeasured.
  static constexpr detail::Bytes kOverhead = 32 * detail::kMiB;

  int pid = 0;
  detail::MemoryUse use;
  detail::Bytes imports = 0;    ///< Of `use.anonymous`. It is measured only under a budget.
  detail::Bytes unsampled = 0;  ///< How much higher it peaked between two samples.
  detail::Bytes largest_shared = 0;
  std::optional<detail::Bytes> budget;
  bool has_pool = false;

  /// Its memory beyond the interpreter and its libraries.
  [[nodiscard]] detail::Bytes own() const noexcept {
    return use.data() - std::min(imports, use.anonymous) + unsampled;
  }
  [[nodiscard]] detail::Bytes excess() const noexcept {
    return budget ? detail::excess_over(own(), *budget + kOverhead) : 0;
  }
};

struct OwnMemoryReport {
  std::optional<ProcessPeak> largest;
  std::optional<ProcessPeak> furthest_over_budget;
};

/// Follows each process's own memory, counted by the pool or not, against the budget for the host.
class OwnMemory {
 public:
  explicit OwnMemory(const detail::RunSettings& settings) : settings_(settings) {}

  /// Takes a quick reading, of how much a process has resident from files and shared memory.
  /// `counters` is null if it has no pool.
  void note_running(int pid, detail::Bytes shared, const detail::Counters* counters);
  void note_use(int pid, detail::MemoryUse use);

  /// Takes the final figures of each process that is not in `pids`, and forgets it.
  void forget_all_but(std::span<const int> pids);

  /// `kernels_peak` is the most that any one process had resident.
  OwnMemoryReport finish(int root_pid, detail::Bytes kernels_peak);

 private:
  [[nodiscard]] detail::Bytes imports_of(int pid) const;
  [[nodiscard]] std::string imports_path(int pid) const;
  void close(ProcessPeak peak);

  const detail::RunSettings& settings_;
  std::map<int, ProcessPeak> running_;
  std::optional<ProcessPeak> largest_;
  std::optional<ProcessPeak> furthest_with_pool_;
  std::optional<ProcessPeak> furthest_without_pool_;
  bool budget_is_for_gpus_ = false;
};

}  // namespace ullage::cli
