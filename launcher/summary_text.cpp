#include <algorithm>
#include <csignal>
#include <cstring>
#include <set>

#include <fmt/format.h>

#include "core/size_text.hpp"
#include "core/text.hpp"
#include "launcher/summary.hpp"
#include "launcher/unpooled_text.hpp"

namespace ullage::cli {
namespace {

using detail::Bytes;
using detail::count_of;
using detail::format_size;
using Pools = std::vector<PoolSummary>;
using Lines = std::vector<std::string>;

constexpr std::size_t kMostPoolLines = 4;

template <typename Figure>
Figure largest(const Pools& pools, Figure PoolSummary::*figure) {
  Figure most{};
  for (const PoolSummary& pool : pools) {
    most = std::max(most, pool.*figure);
  }
  return most;
}

/// Empty if the job had only one process.
std::string which_process(const PoolSummary& pool, const RunSummary& summary) {
  if (summary.pools.size() == 1) {
    return "";
  }
  const std::string rank = pool.rank ? fmt::format("rank {}, ", *pool.rank) : "";
  return fmt::format(" ({}pid {})", rank, pool.pid);
}

std::string budget_text(std::optional<Bytes> budget, const RunSummary& summary) {
  if (budget) {
    return "budget " + format_size(*budget);
  }
  return summary.request.settings.spill ? "no budget but what was left" : "no budget";
}

std::string spill_text(Bytes spilled_peak) {
  return spilled_peak > 0 ? ", peak spilled " + format_size(spilled_peak) : "";
}

std::string pool_line(const PoolSummary& pool, const RunSummary& summary) {
  // Pages that were never written take no memory, though a budget counts them.
  const bool is_partly_untouched = pool.resident_peak < pool.reserved_peak - pool.reserved_peak / 8;
  return fmt::format("host{}: peak live {}, peak reserved {}{}{}, {}", which_process(pool, summary),
                     format_size(pool.live_peak), format_size(pool.reserved_peak),
                     is_partly_untouched && pool.resident_peak > 0
                         ? fmt::format(" ({} of it resident)", format_size(pool.resident_peak))
                         : "",
                     spill_text(pool.spilled_peak), budget_text(pool.budget, summary));
}

const char* words_for(detail::GpuAllocator allocator) {
  if (allocator == detail::GpuAllocator::expandable) {
    return "PyTorch's expandable segments";
  }
  return allocator == detail::GpuAllocator::ullage ? "ullage's allocator" : "PyTorch's allocator";
}

void add_gpu_lines(const RunSummary& summary, Lines& lines) {
  for (const PoolSummary& pool : summary.pools) {
    for (const GpuSummary& gpu : pool.gpus) {
      const std::string whole =
          gpu.process_peak
              ? fmt::format(" ({} with the context and libraries)", format_size(*gpu.process_peak))
              : "";
      lines.push_back(fmt::format("{}{}, on {}: peak live {}, peak resident {}{}{}, {}",
                                  detail::printable(gpu.name), which_process(pool, summary),
                                  words_for(gpu.allocator), format_size(gpu.live_peak),
                                  format_size(gpu.resident_peak), whole,
                                  spill_text(gpu.spilled_peak), budget_text(gpu.budget, summary)));
    }
  }
}

/// An option that had no effect must not pass for one that did.
void add_unused_options(const RunSummary& summary, Lines& advice) {
  std::set<std::string> used;
  bool has_native_gpu = false;
  for (const PoolSummary& pool : summary.pools) {
    for (const GpuSummary& gpu : pool.gpus) {
      const auto names = detail::budget_names_of(gpu.name);
      used.insert(names.begin(), names.end());
      has_native_gpu |= gpu.allocator != detail::GpuAllocator::ullage;
    }
  }
  const detail::RunSettings& settings = summary.request.settings;
  for (const auto& [device, size] : settings.gpu_budgets) {
    if (!used.contains(device)) {
      advice.push_back(
          fmt::format("the budget for {} bound nothing: ullage saw no tensor there", device));
    }
  }
  const auto has_no_budget = [](const PoolSummary& pool) { return !pool.budget; };
  if (settings.bare_budget && used.empty() &&
      std::any_of(summary.pools.begin(), summary.pools.end(), has_no_budget)) {
    advice.emplace_back(
        "the budget bound nothing: PyTorch saw a GPU, but ullage saw no tensor there. For CPU "
        "tensors, "
        "write --budget host=SIZE");
  }
  if (settings.spill && has_native_gpu) {
    advice.emplace_back("--spill did not reach the GPU: only ullage's allocator can spill there");
  }
  if (settings.allocator.value_or("native") != "native" && used.empty()) {
    advice.push_back(fmt::format("--allocator {} changed nothing: PyTorch put no tensor on a GPU",
                                 *settings.allocator));
  }
}

std::string other_pools_line(const Pools& others) {
  const Bytes inherited = largest(others, &PoolSummary::inherited_reserved);
  return fmt::format(
      "host, {} more process{}: at most {} live and {} reserved{}{}", others.size(),
      others.size() == 1 ? "" : "es", format_size(largest(others, &PoolSummary::live_peak)),
      format_size(largest(others, &PoolSummary::reserved_peak)),
      spill_text(largest(others, &PoolSummary::spilled_peak)),
      inherited == 0 ? ""
                     : fmt::format(", counting up to {} shared by a fork", format_size(inherited)));
}

void add_pool_lines(const RunSummary& summary, Lines& lines) {
  Pools by_size = summary.pools;
  std::stable_sort(by_size.begin(), by_size.end(), [](const auto& left, const auto& right) {
    return left.live_peak > right.live_peak;
  });
  Pools others;
  const std::size_t last_line = lines.size() + kMostPoolLines;
  for (const PoolSummary& pool : by_size) {
    if (pool.is_forked || lines.size() == last_line) {
      others.push_back(pool);
    } else {
      lines.push_back(pool_line(pool, summary));
    }
  }
  if (!others.empty()) {
    lines.push_back(other_pools_line(others));
  }
}

std::string outside_line(const RunSummary& summary) {
  std::string line =
      fmt::format("peak outside the pool {}; peak of the whole job {}",
                  format_size(summary.outside_peak), format_size(summary.total_peak));
  if (const std::optional<Bytes> limit = summary.container_limit) {
    line += fmt::format(", {}% of the container's {}",
                        summary.total_peak * 100 / std::max<Bytes>(*limit, 1), format_size(*limit));
  }
  return line;
}

void add_refusal_line(const RunSummary& summary, Lines& lines) {
  std::uint64_t refusals = 0;
  for (const PoolSummary& pool : summary.pools) {
    refusals += pool.refusals;
    for (const GpuSummary& gpu : pool.gpus) {
      refusals += gpu.refusals;
    }
  }
  if (refusals == 0) {
    return;
  }
  lines.push_back(fmt::format("out of memory: refused {}", count_of(refusals, "request")));
  if (const std::optional<SpillOptions>& spill = summary.request.settings.spill;
      spill && spill->limit_bytes) {
    lines.back() += ", with a --spill-limit of " + format_size(*spill->limit_bytes);
  }
  const PoolSummary* first = first_to_run_out(summary);
  if (first != nullptr && first->first_refusal_ns && first->last_failed_malloc) {
    lines.back() +=
        fmt::format("; `malloc` gave no memory for {}{}", format_size(*first->last_failed_malloc),
                    first->budget ? ", which would have passed the budget" : "");
    if (summary.end.signal.value_or(0) == SIGSEGV || summary.end.signal == SIGABRT) {
      lines.back() += ", and the crash below is most likely how the program took that";
    }
  }
}

void add_first_rank_line(const RunSummary& summary, Lines& lines) {
  const PoolSummary* first = first_to_run_out(summary);
  if (first != nullptr && first->rank && summary.pools.size() > 1) {
    lines.push_back(fmt::format("rank {} (pid {}) ran out first{}", *first->rank, first->pid,
                                first->first_refusal_ns ? "" : ", and spilled"));
  }
}

void add_trace_line(const RunSummary& summary, Lines& lines) {
  const Pools& pools = summary.pools;
  std::set<std::string> paths;
  for (const PoolSummary& pool : pools) {
    if (pool.trace_path) {
      paths.insert(*pool.trace_path);
    }
  }
  const std::size_t traces = paths.size();
  const bool is_incomplete = largest(pools, &PoolSummary::trace_is_incomplete);
  if (traces == 0 && !is_incomplete) {
    return;
  }
  const std::string asked_for = summary.request.settings.record_path.value_or("");
  const bool only_later_ranks = traces > 0 && !paths.contains(asked_for);
  std::string line = "trace: " + detail::quote(only_later_ranks ? *paths.begin() : asked_for);
  if (traces > 1) {
    line += fmt::format(", and {} beside it with a rank or a pid in the name", traces - 1);
  }
  lines.push_back(line + (is_incomplete ? " (incomplete: recording stopped early)" : ""));
}

}  // namespace

Lines advice_for(const RunSummary& summary) {
  Lines advice;
  if (summary.pools.empty()) {
    advice.emplace_back(
        "managed nothing: no tensor, and no block of 1 MiB or more, came through ullage. Either "
        "the "
        "job made none, or it has an allocator of its own, or it cleared LD_PRELOAD, or it ran on "
        "other machines");
  }
  add_unused_options(summary, advice);
  return advice;
}

Lines to_lines(const RunSummary& summary) {
  Lines lines;
  if (is_over_budget(summary)) {
    lines.push_back(over_budget_line(summary));
  }
  add_pool_lines(summary, lines);
  lines.push_back(outside_line(summary));
  for (std::string& line : describe_unpooled_memory(summary)) {
    lines.push_back(std::move(line));
  }
  add_gpu_lines(summary, lines);
  add_refusal_line(summary, lines);
  add_first_rank_line(summary, lines);
  add_trace_line(summary, lines);
  for (std::string& advice : advice_for(summary)) {
    lines.push_back(std::move(advice));
  }
  if (const std::optional<int> signal = summary.end.signal) {
    const char* name = ::strsignal(*signal);  // NOLINT(concurrency-mt-unsafe): one thread.
    lines.push_back(fmt::format("the job was ended by signal {} ({})", *signal, name));
    if (*signal == SIGSEGV && largest(summary.pools, &PoolSummary::has_paused)) {
      lines.back() += "; did it touch a paused tensor before its `resume`?";
    }
  }
  if (summary.was_killed_for_memory) {
    lines.emplace_back(
        "out of memory: the kernel killed a process. With --spill, what does not fit goes to a "
        "disk; "
        "with --budget host=SIZE below the limit, the job gets an error that it can catch");
  }
  return lines;
}

}  // namespace ullage::cli
