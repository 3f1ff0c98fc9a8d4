#include "launcher/post_mortem.hpp"

#include <algorithm>
#include <csignal>

#include <fmt/format.h>

#include "analysis/read.hpp"
#include "analysis/verdict_text.hpp"
#include "core/file.hpp"
#include "core/log.hpp"
#include "core/text.hpp"
#include "system/cgroup.hpp"

namespace ullage::cli {
namespace {

/// A few million events. With more, a scheduler would be kept waiting for the job's end.
constexpr detail::Bytes kLargestTraceToExamine = 64 * detail::kMiB;

bool was_refused(const PoolSummary& pool) {
  return pool.first_refusal_ns.has_value();
}

bool died_of_memory(const RunSummary& summary) {
  const int signal = summary.end.signal.value_or(0);
  const bool was_stopped = signal == SIGINT || signal == SIGTERM;
  const bool had_refusals = std::any_of(summary.pools.begin(), summary.pools.end(), was_refused);
  return summary.was_killed_for_memory ||
         (summary.end.exit_code != 0 && !was_stopped && had_refusals);
}

/// The first that was refused, or else the largest, which is the one that the kernel chooses.
const PoolSummary& likeliest_victim(const RunSummary& summary) {
  if (const PoolSummary* first = first_to_run_out(summary);
      first != nullptr && was_refused(*first)) {
    return *first;
  }
  const std::vector<PoolSummary>& pools = summary.pools;
  return *std::max_element(pools.begin(), pools.end(), [](const auto& left, const auto& right) {
    return left.reserved_peak < right.reserved_peak;
  });
}

void print_verdict(const std::string& path) {
  constexpr std::size_t kWidth = 80;
  try {
    const auto recording = detail::analysis::read_recording(path).value();
    for (const std::string& warning : recording.warnings) {
      detail::say(recording.name + ": " + warning);
    }
    fmt::print(stderr, "{}", verdict_text(recording, kWidth));
  } catch (const std::exception& error) {
    // The job's exit status must still be passed on.
    detail::say(error.what());
  }
}

}  // namespace

std::uint64_t count_kills_for_memory() {
  if (const std::optional<std::uint64_t> kills = detail::MemoryCgroups().count_kills()) {
    return *kills;
  }
  return detail::number_after(detail::read_text("/proc/vmstat").value_or(""), "oom_kill")
      .value_or(0);
}

void explain_death(const RunSummary& summary) {
  if (summary.pools.empty() || !died_of_memory(summary)) {
    return;
  }
  const PoolSummary& victim = likeliest_victim(summary);
  if (!victim.trace_path) {
    detail::say(
        "to see which lines held the memory, and what would have fitted, run it again with "
        "--record FILE");
  } else if (victim.trace_size > kLargestTraceToExamine) {
    detail::say("to see which lines held the memory, give `ullage explain` the trace " +
                detail::quote(*victim.trace_path));
  } else {
    detail::say("what the trace " + detail::quote(*victim.trace_path) + " shows:\n");
    print_verdict(*victim.trace_path);
  }
}

}  // namespace ullage::cli
