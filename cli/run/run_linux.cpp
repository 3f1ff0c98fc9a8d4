#include <filesystem>

#include <fmt/format.h>

#include "backend/host/system_memory.hpp"
#include "commands.hpp"
#include "core/log.hpp"
#include "core/size_text.hpp"
#include "exit_status.hpp"
#include "ledger/host_memory.hpp"
#include "run/cannot_run.hpp"
#include "run/expandable.hpp"
#include "run/job_environment.hpp"
#include "run/post_mortem.hpp"
#include "run/private_folder.hpp"
#include "run/summary.hpp"
#include "trace/writer.hpp"

namespace ullage::cli {
namespace {

using detail::format_size;
using detail::HostMemory;
using detail::say;

/// The job is over by now, so a failure is told, and does not replace its exit status.
void report(const Status& status) {
  if (!status) {
    say(status.error().what());
  }
}

void announce_host_budget(const detail::RunSettings& settings,
                          const std::optional<HostMemory>& host) {
  const detail::Bytes budget = settings.first_host_budget().value();
  std::string line =
      fmt::format("the budget is {} of host memory for each process's pool{}", format_size(budget),
                  settings.host_budget ? "" : ", unless PyTorch sees a GPU");
  if (host && budget > host->total) {
    line += fmt::format("; that is more than the {}'s {}",
                        host->container_limit ? "container" : "machine", format_size(host->total));
  }
  if (budget < detail::os::page_size()) {
    line += "; that is less than one page, so is its unit missing?";
  }
  say(line);
}

using FileTime = std::filesystem::file_time_type;

FileTime last_written(const std::optional<std::string>& path) {
  std::error_code absent;
  return std::filesystem::last_write_time(path.value_or(""), absent);
}

/// Leaves a valid trace at the path that the user gave, even if nothing was recorded.
Status write_empty_trace(const std::string& path) {
  if (const auto writer = detail::trace::Writer::create(path); !writer) {
    return writer.error();
  }
  return detail::trace::cut_padding(path, detail::trace::kHeaderSize);
}

void finish_traces(const RunSummary& summary, FileTime trace_time_at_start) {
  bool has_trace = false;
  for (const PoolSummary& pool : summary.pools) {
    if (pool.trace_path) {
      has_trace = true;
      report(detail::trace::cut_padding(*pool.trace_path, pool.trace_size));
    }
  }
  // A stale trace must not pass for this run's, but one that another run has just made is kept.
  const std::optional<std::string>& path = summary.request.settings.record_path;
  if (path && !has_trace && last_written(path) == trace_time_at_start) {
    report(write_empty_trace(*path));
  }
}

Status write_summary(const std::string& path, const RunSummary& summary) {
  using Mode = detail::File::Mode;
  Result<detail::File> file = detail::File::open(
      path, summary.request.summary_is_in_job_output ? Mode::append : Mode::replace);
  return file ? file->write(to_json(summary)) : file.error();
}

void tell(const RunSummary& summary) {
  for (const std::string& line : to_lines(summary)) {
    say(line);
  }
  if (summary.request.summary_path) {
    report(write_summary(*summary.request.summary_path, summary));
  }
}

JobEnd failure(const Error& error, int exit_code) {
  say(error.what());
  return {.exit_code = exit_code};
}

JobEnd supervise(RunRequest request, const std::optional<HostMemory>& host) {
  if (request.settings.allocator == "expandable") {
    try_expandable_segments(request.settings);
  }
  Job job;
  const Result<PrivateFolder> folder = PrivateFolder::create();
  if (!folder) {
    return failure(folder.error(), kExitFailure);
  }
  request.settings.folder = folder->path();
  if (const Status status = prepare_job_environment(request.settings); !status) {
    return failure(status.error(), kExitFailure);
  }
  if (request.settings.first_host_budget()) {
    announce_host_budget(request.settings, host);
  }
  const FileTime trace_time = last_written(request.settings.record_path);
  const std::uint64_t earlier_kills = count_kills_for_memory();
  if (const Status status = job.start(request.command); !status) {
    return failure(status.error(), exit_code_for(status.error()));
  }

  if (!request.summary_is_in_job_output) {
    leave_pipes_to_the_job();
  }

  JobMeter meter(job.pid(), request.settings);
  std::optional<JobEnd> end;
  while (!end) {
    end = job.wait(meter.sample());
  }
  RunSummary summary = summarise(request, *end, meter, host ? host->container_limit : std::nullopt);
  summary.was_killed_for_memory = end->exit_code != 0 && count_kills_for_memory() > earlier_kills;
  finish_traces(summary, trace_time);
  tell(summary);
  explain_death(summary);
  return *end;
}

}  // namespace

int run(Arguments arguments) {
  const std::optional<HostMemory> host = detail::HostLedger().read();
  const Result<RunRequest, int> request =
      read_run_request(arguments, host ? std::optional(host->total) : std::nullopt);
  if (!request) {
    return request.error();
  }
  const JobEnd end = supervise(*request, host);
  if (end.signal) {
    die_by(*end.signal);
  }
  return end.exit_code;
}

}  // namespace ullage::cli
