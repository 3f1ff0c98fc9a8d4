#pragma once

#include <chrono>
#include <span>

#include "job/job_account.hpp"
#include "job/settings.hpp"
#include "launcher/limit_warning.hpp"
#include "launcher/own_memory.hpp"
#include "launcher/process_roll.hpp"

namespace ullage::cli {

struct JobFigures {
  std::vector<PoolSummary> pools;  ///< In the order that they began.
  OwnMemoryReport own;
  detail::Bytes outside_peak = 0;
  detail::Bytes total_peak = 0;
};

/// Samples the memory of a job's whole process tree, and finds what lies outside the pools.
class JobMeter {
 public:
  JobMeter(int root_pid, const detail::RunSettings& settings);

  /// Samples if it is time to, and returns how long it is until the next time.
  std::chrono::nanoseconds sample();

  /// `kernels_peak` is the most that any one process had resident.
  JobFigures finish(detail::Bytes kernels_peak) &&;

 private:
  /// Returns the sum of the processes' resident sizes.
  detail::Bytes glance(std::span<const int> pids);
  void inspect(std::span<const int> pids);

  int root_pid_;
  std::chrono::nanoseconds shortest_pause_;
  ProcessRoll roll_;
  OwnMemory own_;
  detail::JobAccount account_;           ///< For the processes that have no pool.
  std::optional<LimitWarning> warning_;  ///< For a job that nothing keeps within its limit.
  std::chrono::steady_clock::time_point next_sample_;
  std::chrono::steady_clock::time_point next_inspection_;
  detail::Bytes in_account_ = 0;
  detail::Bytes last_resident_ = 0;
  detail::Bytes highest_inspected_ = 0;
  detail::Bytes total_peak_ = 0;
  detail::Bytes outside_peak_ = 0;
};

}  // namespace ullage::cli
