#pragma once

#include <list>
#include <optional>

#include "core/tags.hpp"
#include "job/device_reporter.hpp"
#include "job/job_account.hpp"
#include "job/settings.hpp"
#include "ullage/statistics.hpp"

namespace ullage::detail {

/// Keeps this process's file of counters, and its trace if one was asked for, under `ullage run`.
/// Nothing that goes wrong here stops the job: it is said once, and the job goes on.
class ProcessReporter {
 public:
  explicit ProcessReporter(RunSettings settings);

  [[nodiscard]] const RunSettings& settings() const noexcept { return settings_; }
  [[nodiscard]] Counters& counters() const noexcept { return *counters_; }
  [[nodiscard]] JobAccount& account() noexcept { return account_; }
  [[nodiscard]] RunTrace& trace() noexcept { return trace_; }
  [[nodiscard]] DeviceReporter& host() noexcept { return host_; }

  /// Null if the counters have room for no more.
  DeviceReporter* add_gpu(const std::string& name, GpuAllocator allocator,
                          std::optional<Bytes> budget);

  void note_pause(Tag tag, bool is_paused) noexcept;

  /// A process may be told its rank after it has started, as Ray's workers are.
  void look_for_rank() noexcept;

  /// Lets go of the parent's files, and starts the child's own. `inherited` is the host pool's.
  void after_fork_in_child(const Statistics& inherited) noexcept;

 private:
  void open_counters(const Statistics& inherited) noexcept;

  RunSettings settings_;
  std::optional<CounterFile> file_;
  Counters* counters_ = nullptr;
  JobAccount account_{settings_.outermost_folder()};
  RunTrace trace_{settings_};
  DeviceReporter host_;
  std::list<DeviceReporter> gpus_;
  std::size_t gpus_in_file_ = 0;
};

}  // namespace ullage::detail
