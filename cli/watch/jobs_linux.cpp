#include <algorithm>
#include <filesystem>

#include <fmt/format.h>

#include "core/file.hpp"
#include "core/text.hpp"
#include "job/counters.hpp"
#include "system/process_tree.hpp"
#include "watch/jobs.hpp"

namespace ullage::cli {
namespace {

std::string read_about(int pid, std::string_view name) {
  return detail::read_text(fmt::format("/proc/{}/{}", pid, name)).value_or("");
}

std::vector<int> every_pid() {
  std::vector<int> pids;
  std::error_code error;
  std::filesystem::directory_iterator entry("/proc", error);
  for (; !error && entry != std::filesystem::directory_iterator(); entry.increment(error)) {
    if (const auto pid = detail::leading_number(entry->path().filename().string())) {
      pids.push_back(static_cast<int>(*pid));
    }
  }
  return pids;
}

/// A process maps its own counters for as long as it lives. So this finds no stale file, and works
/// whatever the job's $TMPDIR is, and from outside its container.
std::optional<std::string> counters_mapped_by(int pid) {
  const std::string maps = read_about(pid, "maps");
  for (const std::string_view line : detail::split(maps, '\n')) {
    if (line.ends_with(detail::CounterFile::kExtension) &&
        line.find("/ullage-run-") != std::string_view::npos) {
      return std::string(line.substr(line.find('/')));
    }
  }
  return std::nullopt;
}

/// `ullage run` also maps its jobs' counters, for a moment. A file's name starts with its owner's
/// pid in the innermost namespace.
bool owns_counters(int pid, const std::filesystem::path& path) {
  const std::string status = read_about(pid, "status");
  std::optional<std::uint64_t> own_pid = pid;
  for (const std::string_view line : detail::split(status, '\n')) {
    if (line.starts_with("NSpid:")) {
      own_pid = detail::leading_number(detail::split(line, '\t').back());
    }
  }
  return own_pid == detail::leading_number(path.filename().string());
}

std::optional<detail::Bytes> budget_if_any(detail::Bytes size) {
  return size != 0 ? std::optional(size) : std::nullopt;
}

std::vector<PoolReading> pools_in(const detail::Counters& counters) {
  std::vector<PoolReading> pools;
  pools.push_back({.device = "host",
                   .live = counters.live_on(counters.host()).bytes,
                   .live_peak = counters.host().live_peak,
                   .resident = counters.host().resident,
                   .outside = 0,
                   .budget = budget_if_any(counters.host().budget),
                   .allocations = counters.live_on(counters.host()).allocations,
                   .refusals = counters.host().refusals});
  for (const detail::DeviceCounters& gpu : std::span(counters.devices).subspan(1)) {
    if (gpu.allocator == detail::GpuAllocator::none) {
      continue;
    }
    pools.push_back({.device = {gpu.name.begin(), std::find(gpu.name.begin(), gpu.name.end(), 0)},
                     .live = counters.live_on(gpu).bytes,
                     .live_peak = gpu.live_peak,
                     .resident = gpu.resident,
                     .outside = gpu.outside,
                     .budget = budget_if_any(gpu.budget),
                     .allocations = counters.live_on(gpu).allocations,
                     .refusals = gpu.refusals});
  }
  return pools;
}

std::optional<ProcessReading> read_process(int pid) {
  const std::optional<std::string> path = counters_mapped_by(pid);
  if (!path || !owns_counters(pid, *path)) {
    return std::nullopt;
  }
  ProcessReading process;
  process.pid = pid;
  const std::string command = read_about(pid, "cmdline");
  for (const std::string_view word : detail::split(command, '\0')) {
    process.command.emplace_back(word);
  }

  detail::Counters counters{};
  const Status status =
      detail::CounterFile::copy(fmt::format("/proc/{}/root{}", pid, *path), counters);
  if (!status && status.error().code() == ErrorCode::bad_format) {
    process.problem = status.error().what();
    return process;
  }
  // It has just ended, or has only just begun.
  if (!status || counters.pid == 0) {
    return std::nullopt;
  }
  if (counters.rank_plus_one != 0) {
    process.rank = counters.rank_plus_one - 1;
  }
  process.pools = pools_in(counters);
  return process;
}

}  // namespace

std::vector<ProcessReading> read_jobs(std::optional<int> root) {
  std::vector<int> pids = root ? detail::process_tree(*root) : every_pid();
  std::sort(pids.begin(), pids.end());
  std::vector<ProcessReading> processes;
  for (const int pid : pids) {
    if (std::optional<ProcessReading> process = read_process(pid)) {
      processes.push_back(std::move(*process));
    }
  }
  return processes;
}

bool is_running(int pid) {
  const std::string status = read_about(pid, "status");
  return !status.empty() && status.find("\nState:\tZ") == std::string::npos;
}

}  // namespace ullage::cli
