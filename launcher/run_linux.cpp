#include <filesystem>

#include <fmt/format.h>

#include "backend/host/system_memory.hpp"
#include "core/log.hpp"
#include "core/size_text.hpp"
#include "launcher/exec.hpp"
#include "launcher/expandable.hpp"
#include "launcher/job_environment.hpp"
#include "launcher/post_mortem.hpp"
#include "launcher/private_folder.hpp"
#include "launcher/summary.hpp"
#include "launcher/traces.hpp"
#include "system/host_memory.hpp"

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
      fmt::format("the budget is {} of host memory for each process{}", format_size(budget),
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

/// A run inside another keeps to the outer one's settings too, and reports to both.
std::optional<std::string> join_outer_run(detail::RunSettings& settings) {
  const Result<std::optional<detail::RunSettings>> outer = detail::RunSettings::from_environment();
  std::error_code gone;
  if (!outer || !*outer || !std::filesystem::exists((*outer)->folder, gone)) {
    return std::nullopt;
  }
  settings.inherit(**outer);
  say("this run is nested in another: it keeps the outer one's options, and any lower budget");
  return (*outer)->folder;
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
  const std::optional<std::string> outer_folder = join_outer_run(request.settings);
  if (request.settings.allocator == "expandable") {
    try_expandable_segments(request.settings);
  }
  Job job;
  const Result<PrivateFolder> folder = PrivateFolder::create(outer_folder);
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
  RunSummary summary{std::move(meter).finish(end->largest_resident_peak), request, *end,
                     host ? host->container_limit : std::nullopt,
                     end->exit_code != 0 && count_kills_for_memory() > earlier_kills};
  if (request.records) {
    settle_traces(request, summary.pools);
  }
  tell(summary);
  explain_death(summary);
  return *end;
}

}  // namespace

int run(const CommandLine& line) {
  const std::optional<HostMemory> host = detail::HostMemoryReader().read();
  const Result<RunRequest> request =
      read_run_request(line, host ? std::optional(host->total) : std::nullopt);
  if (!request) {
    return refuse(request.error());
  }
  const JobEnd end = supervise(*request, host);
  if (end.signal) {
    die_by(*end.signal);
  }
  return end.exit_code;
}

}  // namespace ullage::cli
