#include "launcher/summary.hpp"

#include <algorithm>

#include "commands/json.hpp"

namespace ullage::cli {
namespace {

using commands::Json;
using commands::or_null;

const char* name_of(detail::GpuAllocator allocator) {
  if (allocator == detail::GpuAllocator::expandable) {
    return "expandable";
  }
  return allocator == detail::GpuAllocator::ullage ? "ullage" : "native";
}

Json to_json(const PoolSummary& pool) {
  return {
      {"name", "host"},
      {"allocator", "ullage"},
      {"pid", pool.pid},
      {"rank", or_null(pool.rank)},
      {"budget_bytes", or_null(pool.budget)},
      {"live_peak_bytes", pool.live_peak},
      {"resident_peak_bytes", pool.resident_peak},
      {"reserved_peak_bytes", pool.reserved_peak},
      {"spilled_peak_bytes", pool.spilled_peak},
      {"allocations", pool.allocations},
      {"refusals", pool.refusals},
      {"forked", pool.is_forked},
      {"trace", or_null(pool.trace_path)},
  };
}

/// It has each field that the host has, so that readers can treat the two alike.
Json to_json(const GpuSummary& gpu, const PoolSummary& process) {
  Json entry = to_json(process);
  entry.update({
      {"name", gpu.name},
      {"allocator", name_of(gpu.allocator)},
      {"budget_bytes", or_null(gpu.budget)},
      {"live_peak_bytes", gpu.live_peak},
      {"resident_peak_bytes", gpu.resident_peak},
      {"reserved_peak_bytes", gpu.resident_peak},
      {"spilled_peak_bytes", gpu.spilled_peak},
      {"allocations", gpu.allocations},
      {"refusals", gpu.refusals},
      {"outside_pool_peak_bytes", or_null(gpu.outside_peak)},
      {"process_peak_bytes", or_null(gpu.process_peak)},
  });
  return entry;
}

Json largest_process_json(const std::optional<ProcessPeak>& peak) {
  if (!peak) {
    return nullptr;
  }
  const auto if_budgeted = [&](detail::Bytes size) { return peak->budget ? Json(size) : nullptr; };
  return {{"pid", peak->pid},
          {"own_bytes", if_budgeted(peak->own())},
          {"pool_bytes", peak->use.pool},
          {"anonymous_bytes", peak->use.anonymous},
          {"imports_bytes", if_budgeted(std::min(peak->imports, peak->use.anonymous))},
          {"mapped_bytes", peak->use.mapped},
          {"shared_bytes", peak->use.shared},
          {"code_bytes", peak->use.code}};
}

Json process_json(const PoolSummary* process) {
  if (process == nullptr) {
    return nullptr;
  }
  return {{"pid", process->pid}, {"rank", or_null(process->rank)}};
}

}  // namespace

bool is_over_budget(const RunSummary& summary) {
  return summary.own.furthest_over_budget ||
         std::any_of(summary.pools.begin(), summary.pools.end(), [](const PoolSummary& pool) {
           return pool.budget && pool.past_budget_peak > ProcessPeak::kOverhead;
         });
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

std::string to_json(const RunSummary& summary) {
  Json devices = Json::array();
  for (const PoolSummary& pool : summary.pools) {
    devices.push_back(to_json(pool));
    for (const GpuSummary& gpu : pool.gpus) {
      devices.push_back(to_json(gpu, pool));
    }
  }
  const Json document = {
      {"schema", "ullage-run-summary-v1"},
      {"command", summary.request.command},
      {"exit_code", summary.end.exit_code},
      {"signal", or_null(summary.end.signal)},
      {"killed_for_memory", summary.was_killed_for_memory},
      {"over_budget", is_over_budget(summary)},
      {"devices", devices},
      {"ran_out_first", process_json(first_to_run_out(summary))},
      {"outside_pool_peak_bytes", summary.outside_peak},
      {"total_peak_bytes", summary.total_peak},
      {"largest_process", largest_process_json(summary.own.largest)},
      {"container_limit_bytes", or_null(summary.container_limit)},
      {"advice", advice_for(summary)},
  };
  return commands::format_json(document, 2) + "\n";
}

}  // namespace ullage::cli
