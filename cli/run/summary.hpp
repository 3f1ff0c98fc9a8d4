#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "run/job.hpp"
#include "run/job_meter.hpp"
#include "run/request.hpp"
#include "runtime/run/counters.hpp"

namespace ullage::cli {

struct GpuSummary {
  std::string name;
  detail::GpuAllocator allocator = detail::GpuAllocator::native;
  std::optional<detail::Bytes> budget;
  detail::Bytes live_peak = 0;
  detail::Bytes resident_peak = 0;
  std::optional<detail::Bytes> outside_peak;  ///< The context and libraries.
  std::optional<detail::Bytes> process_peak;
  std::uint64_t allocations = 0;
  std::uint64_t refusals = 0;
  detail::Bytes spilled_peak = 0;
};

/// One process's host pool, and the GPUs that it used.
struct PoolSummary {
  std::uint64_t pid = 0;
  std::optional<std::uint64_t> rank;
  bool is_forked = false;
  std::optional<detail::Bytes> budget;
  detail::Bytes inherited_resident = 0;
  detail::Bytes live_peak = 0;
  detail::Bytes resident_peak = 0;
  detail::Bytes barely_written = 0;
  detail::Bytes outside_peak = 0;
  std::uint64_t allocations = 0;
  std::uint64_t refusals = 0;
  detail::Bytes spilled_peak = 0;
  detail::Bytes spill_pages_peak = 0;
  std::vector<GpuSummary> gpus;

  // On any of its devices.
  bool has_paused = false;
  std::optional<std::uint64_t> first_refusal_ns;  ///< Unset if it got well past every refusal.
  std::optional<std::uint64_t> first_spill_ns;

  std::optional<std::string> trace_path;
  detail::Bytes trace_size = 0;
  bool trace_is_incomplete = false;
};

struct RunSummary {
  RunRequest request;
  JobEnd end;
  std::vector<PoolSummary> pools;  ///< In the order that they began.
  detail::Bytes outside_peak = 0;
  detail::Bytes total_peak = 0;
  std::optional<detail::Bytes> container_limit;
  bool was_killed_for_memory = false;  ///< It, or a process of it before it failed.
};

RunSummary summarise(const RunRequest& request, const JobEnd& end, const JobMeter& meter,
                     std::optional<detail::Bytes> container_limit);

/// The process that was refused first or, if none was, that spilled first. It may be null.
const PoolSummary* first_to_run_out(const RunSummary& summary);

/// What the user might change, if anything.
std::vector<std::string> advice_for(const RunSummary& summary);

std::vector<std::string> to_lines(const RunSummary& summary);
std::string to_json(const RunSummary& summary);

}  // namespace ullage::cli
