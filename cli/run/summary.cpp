#include "run/summary.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "runtime/run/counters.hpp"

namespace ullage::cli {
namespace {

using detail::Bytes;
using detail::CounterFile;
using detail::Counters;

std::optional<Bytes> unless_zero(Bytes size) {
  return size != 0 ? std::optional(size) : std::nullopt;
}

std::string text_in(std::span<const char> field) {
  return {field.begin(), std::find(field.begin(), field.end(), '\0')};
}

template <typename DeviceCounters>
bool ran_out(const DeviceCounters& device) {
  return device.refusals > 0 && !device.last_refusal.is_left_behind_by(device.live_peak);
}

GpuSummary read_gpu(const detail::GpuCounters& gpu) {
  return {.name = text_in(gpu.name),
          .allocator = gpu.allocator,
          .budget = unless_zero(gpu.budget),
          .live_peak = gpu.live_peak,
          .resident_peak = gpu.resident_peak,
          .outside_peak = unless_zero(gpu.outside_peak),
          .process_peak = unless_zero(gpu.process_peak),
          .allocations = gpu.allocations,
          .refusals = gpu.refusals,
          .spilled_peak = gpu.spilled_peak};
}

PoolSummary read_pool(const CounterFile& file, const detail::RunSettings& settings) {
  const Counters& counters = file.counters();
  PoolSummary pool;
  pool.pid = counters.pid;
  if (counters.rank_plus_one != 0) {
    pool.rank = counters.rank_plus_one - 1;
  }
  pool.is_forked = counters.is_forked != 0;
  pool.budget = unless_zero(counters.budget);
  pool.inherited_resident = counters.inherited_resident;
  pool.live_peak = counters.live_peak;
  pool.resident_peak = counters.resident_peak;
  pool.barely_written = counters.barely_written;
  pool.outside_peak = counters.outside_peak;
  pool.allocations = counters.allocations;
  pool.refusals = counters.refusals;
  pool.spilled_peak = counters.spilled_peak;
  pool.spill_pages_peak = counters.spill_pages_peak;
  pool.has_paused = counters.has_paused != 0;
  if (ran_out(counters) ||
      std::any_of(counters.gpus.begin(), counters.gpus.end(), ran_out<detail::GpuCounters>)) {
    pool.first_refusal_ns = counters.first_refusal_ns;
  }
  pool.first_spill_ns = unless_zero(counters.first_spill_ns);
  for (const detail::GpuCounters& gpu : counters.gpus) {
    if (gpu.allocator != detail::GpuAllocator::none) {
      pool.gpus.push_back(read_gpu(gpu));
    }
  }
  pool.trace_size = counters.trace_size;
  pool.trace_is_incomplete = counters.trace_is_incomplete != 0;
  if (pool.trace_size != 0) {
    pool.trace_path = settings.trace_path(text_in(counters.trace_label));
  }
  return pool;
}

std::vector<PoolSummary> read_pools(const detail::RunSettings& settings) {
  std::multimap<std::uint64_t, PoolSummary, std::greater<>> newest_first;
  for (const std::string& name : CounterFile::list(settings.folder)) {
    const Result<CounterFile> file = CounterFile::open(settings.folder, name);
    // The pid is written last, so a file without one was never finished.
    if (file && file->counters().pid != 0) {
      newest_first.emplace(file->counters().start_ns, read_pool(*file, settings));
    }
  }

  std::vector<PoolSummary> pools;
  std::set<std::uint64_t> later_pids;
  for (const auto& [start_ns, pool] : newest_first) {
    const bool has_successor = !later_pids.insert(pool.pid).second;
    const bool only_called_exec = has_successor && pool.is_forked && pool.allocations == 0;
    if (!only_called_exec) {
      pools.push_back(pool);
    }
  }
  std::reverse(pools.begin(), pools.end());
  return pools;
}

}  // namespace

RunSummary summarise(const RunRequest& request, const JobEnd& end, const JobMeter& meter,
                     std::optional<Bytes> container_limit) {
  RunSummary summary{.request = request,
                     .end = end,
                     .pools = read_pools(request.settings),
                     .container_limit = container_limit};

  // Each source can only be too low. The kernel's own peak catches what fell between samples.
  summary.outside_peak = meter.outside_peak();
  Bytes largest_pool = 0;
  for (const PoolSummary& pool : summary.pools) {
    largest_pool = std::max(largest_pool, pool.resident_peak + pool.spill_pages_peak);
    summary.outside_peak = std::max(summary.outside_peak, pool.outside_peak);
  }
  summary.outside_peak =
      std::max(summary.outside_peak, detail::excess_over(end.largest_resident_peak, largest_pool));
  summary.total_peak =
      std::max({meter.total_peak(), end.largest_resident_peak, summary.outside_peak});
  return summary;
}

const PoolSummary* first_to_run_out(const RunSummary& summary) {
  for (const auto moment : {&PoolSummary::first_refusal_ns, &PoolSummary::first_spill_ns}) {
    const PoolSummary* first = nullptr;
    for (const PoolSummary& pool : summary.pools) {
      if (pool.*moment && (first == nullptr || pool.*moment < first->*moment)) {
        first = &pool;
      }
    }
    if (first != nullptr) {
      return first;
    }
  }
  return nullptr;
}

}  // namespace ullage::cli
