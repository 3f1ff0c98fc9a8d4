#include "launcher/traces.hpp"

#include <algorithm>
#include <filesystem>
#include <map>

#include <fmt/format.h>

#include "core/log.hpp"
#include "job/ranks.hpp"
#include "job/trace_files.hpp"
#include "trace/writer.hpp"

namespace ullage::cli {
namespace {

namespace fs = std::filesystem;
using detail::Bytes;
using detail::RunSettings;

/// A process that never holds this much is a launcher or a helper, if any other holds more.
constexpr Bytes kLeastForAMainProcess = 16 * detail::kMiB;
constexpr std::size_t kMostTracesOfForks = 4;

Bytes own_peak(const PoolSummary& pool) {
  Bytes peak = detail::excess_over(pool.live_peak, pool.inherited_live) + pool.past_budget_peak;
  for (const DeviceSummary& gpu : pool.gpus) {
    peak += gpu.live_peak;
  }
  return peak;
}

bool tells_of_a_shortage(const PoolSummary& pool) {
  return pool.refusals > 0 || pool.first_refusal_ns || pool.first_spill_ns;
}

/// `processes` are in the order that they began.
PoolSummary& main_of(const std::vector<PoolSummary*>& processes) {
  PoolSummary* main = processes.front();
  for (PoolSummary* later : processes) {
    const bool outgrew = own_peak(*main) < kLeastForAMainProcess && !tells_of_a_shortage(*main) &&
                         (own_peak(*later) > own_peak(*main) || tells_of_a_shortage(*later));
    const bool is_better =
        main->rank.has_value() != later->rank.has_value() ? later->rank.has_value() : outgrew;
    main = is_better && !later->is_forked ? later : main;
  }
  return *main;
}

void remove_minor_traces(std::vector<PoolSummary*> processes, const PoolSummary& main,
                         Bytes largest_peak) {
  std::stable_sort(processes.begin(), processes.end(),
                   [](auto* left, auto* right) { return own_peak(*left) > own_peak(*right); });
  std::size_t forks_kept = 0;
  for (PoolSummary* pool : processes) {
    const bool is_small = own_peak(*pool) < largest_peak / 8;
    const bool is_minor = pool->is_forked ? is_small || ++forks_kept > kMostTracesOfForks
                                          : is_small && own_peak(*pool) < kLeastForAMainProcess;
    if (is_minor && pool != &main && !tells_of_a_shortage(*pool)) {
      std::error_code ignored;
      fs::remove(*pool->trace_path, ignored);
      pool->trace_path = std::nullopt;
    }
  }
}

void move_trace(PoolSummary& pool, const std::string& path) {
  std::error_code error;
  if (detail::set_trace_aside(path)) {
    fs::rename(*pool.trace_path, fs::weakly_canonical(path, error), error);
    pool.trace_path = error ? pool.trace_path : path;
  }
}

void give_name(PoolSummary& main, const std::vector<PoolSummary*>& processes,
               const RunSettings& settings, std::uint64_t rank) {
  const std::string label = detail::rank_label(rank);
  const std::string path = settings.trace_path(label);
  if (main.trace_path == path) {
    return;
  }
  for (PoolSummary* other : processes) {
    if (other->trace_path == path) {
      const std::string pid = std::to_string(other->pid);
      move_trace(*other,
                 settings.trace_path(label.empty() ? pid : fmt::format("{}.{}", label, pid)));
    }
  }
  move_trace(main, path);
}

/// A trace beside the user's is an earlier run's if it has the name that ullage would give it.
void set_earlier_traces_aside(const RunSettings& settings, std::uint64_t rank_count) {
  const fs::path asked_for = *settings.record_path;
  std::error_code error;
  std::vector<fs::path> paths;
  for (const fs::directory_entry& entry : fs::directory_iterator(asked_for.parent_path(), error)) {
    const std::string name = entry.path().filename();
    if (name.starts_with(asked_for.stem().string() + ".") && entry.is_regular_file(error)) {
      paths.push_back(entry.path());
    }
  }
  for (const fs::path& path : paths) {
    const std::optional<detail::trace::Process> process = detail::process_in_trace(path);
    if (!process || process->start_unix_ns >= settings.recording_start_ns) {
      continue;
    }
    // The ranks that this run has may have begun earlier, on other machines.
    const std::uint64_t rank = process->rank.value_or(0);
    const bool is_of_this_run = rank != 0 && rank < rank_count;
    const std::string label = detail::rank_label(rank);
    const std::string pid = std::to_string(process->pid);
    const bool has_our_name =
        path == settings.trace_path(pid) ||
        (rank != 0 && path == settings.trace_path(fmt::format("{}.{}", label, pid))) ||
        (rank != 0 && path == settings.trace_path(label));
    if (has_our_name && !is_of_this_run) {
      detail::set_trace_aside(path);
    }
  }
}

/// A stale trace must not pass for this run's, but a file that has been written since is kept.
void leave_an_empty_trace(const RunRequest& request) {
  const std::string& path = *request.settings.record_path;
  std::error_code absent;
  const fs::file_time_type written = fs::last_write_time(path, absent);
  if ((absent || written == request.record_path_time) && detail::set_trace_aside(path)) {
    if (const auto writer = detail::trace::Writer::create(path); !writer) {
      detail::say(writer.error().what());
    }
  }
}

}  // namespace

void arrange_traces(const RunRequest& request, std::vector<PoolSummary>& pools) {
  const RunSettings& settings = request.settings;
  std::map<std::uint64_t, std::vector<PoolSummary*>, std::greater<>> by_rank;
  std::uint64_t rank_count = detail::launcher_rank_count().value_or(1);
  Bytes largest_peak = 0;
  for (PoolSummary& pool : pools) {
    rank_count = std::max(rank_count, pool.rank_count);
    largest_peak = std::max(largest_peak, own_peak(pool));
    if (!pool.trace_path || pool.recording_start_ns != settings.recording_start_ns) {
      continue;
    }
    // Another machine, or the user, may have put something else there.
    const std::optional<detail::trace::Process> process =
        detail::process_in_trace(*pool.trace_path);
    if (process && process->pid == pool.pid) {
      by_rank[pool.rank_count > 1 ? pool.rank.value_or(0) : 0].push_back(&pool);
    } else {
      pool.trace_path = std::nullopt;
    }
  }
  // Later ranks go first, since one that learnt its rank late may have the first one's name.
  for (const auto& [rank, processes] : by_rank) {
    PoolSummary& main = main_of(processes);
    remove_minor_traces(processes, main, largest_peak);
    // A launcher on a later machine has no rank, and must leave the name to rank 0.
    if (main.rank || rank_count == 1) {
      give_name(main, processes, settings, rank);
    }
  }
  if (detail::rank_among_others() == 0) {
    set_earlier_traces_aside(settings, rank_count);
  }
  if (by_rank.empty() && detail::rank_among_others() == 0) {
    leave_an_empty_trace(request);
  }
}

}  // namespace ullage::cli
