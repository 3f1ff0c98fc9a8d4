#pragma once

#include <list>
#include <map>
#include <optional>

#include "pool/event_sink.hpp"
#include "job/counters.hpp"
#include "job/gpu_report.hpp"
#include "job/job_account.hpp"
#include "job/run_trace.hpp"
#include "job/settings.hpp"

namespace ullage::detail {

/// Why a block of the host's is not in the pool.
enum class Unpooled {
  mapped,       ///< It is a tensor in a mapped file, or in shared memory.
  past_budget,  ///< The pool refused it, and its caller might not have survived that.
  sampled,      ///< It stands for growth that ullage could only measure.
};

/// Keeps this process's counters, and its trace if one was asked for, under `ullage run`.
/// Nothing that goes wrong here stops the job: it is said once, and the job goes on.
class RunReporter final : public EventSink {
 public:
  RunReporter(RunSettings settings, std::optional<Bytes> host_budget);

  void allocated(Address address, Bytes size, Stream stream) noexcept override;
  void freed(Address address, Bytes size, Stream stream) noexcept override;
  void spilled(Address address, SpillFigures figures, Stream stream) noexcept override;
  void resident_changed(Bytes resident) noexcept override;
  void live_peak_rose(Bytes peak) noexcept override;
  void addresses_changed(std::span<const Range> reserved) noexcept override;
  void refused(const Refusal& refusal, Stream stream) noexcept override;

  /// These put a block that is not in the pool in the trace and the summary. The second ignores an
  /// address that the first was not given.
  void note_unpooled(Range block, Unpooled reason) noexcept;
  void forget_unpooled(Address address) noexcept;

  /// Follows `refused`, when the caller is told by a null pointer.
  void note_failed_malloc(Bytes size) noexcept { counters_->last_failed_malloc = size; }
  void note_budget(std::optional<Bytes> budget) noexcept;
  void note_present(Bytes size) noexcept { raise_to(counters_->present_peak, size); }
  void note_pause(Tag tag, bool is_paused) noexcept;

  [[nodiscard]] const RunSettings& settings() const noexcept { return settings_; }
  [[nodiscard]] const Counters& counters() const noexcept { return *counters_; }
  [[nodiscard]] Bytes past_budget_bytes() const noexcept { return past_budget_bytes_; }
  [[nodiscard]] const JobAccount& job() const noexcept { return job_; }

  /// Null if the counters have room for no more.
  GpuReport* add_gpu(const std::string& name, GpuAllocator allocator, std::optional<Bytes> budget);

  /// Bracket a fork, since a GPU's threads hold none of the host pool's locks.
  void before_fork() noexcept;
  void after_fork() noexcept;

  /// Lets go of the parent's files, and starts the child's own.
  void after_fork_in_child(const Statistics& inherited) noexcept;

 private:
  friend class GpuReport;

  struct UnpooledBlock {
    Bytes size = 0;
    Unpooled reason = Unpooled::mapped;
    bool is_beside_budget = false;
  };

  void open_counters(Bytes live, Bytes resident) noexcept;
  void look_for_rank() noexcept;
  void record_resident() noexcept;
  void record_resident_with(const UnpooledBlock& block) noexcept;
  [[nodiscard]] const trace::Device& device_of(const UnpooledBlock& block) const noexcept {
    return block.is_beside_budget ? beside_budget_ : host_;
  }

  /// Notes the time, unless that count has one.
  void note_first(Count Counters::*moment) noexcept;

  RunSettings settings_;
  std::optional<CounterFile> file_;
  Counters unreported_{};  ///< Stands in when there is no file.
  Counters* counters_ = &unreported_;
  JobAccount job_{settings_.outermost_folder()};
  RunTrace trace_{settings_};
  trace::Device host_{.name = "host"};
  std::list<GpuReport> gpus_;
  std::size_t gpus_in_file_ = 0;

  PoolLock<> unpooled_mutex_;  ///< Taken before the trace's lock.
  std::map<Address, UnpooledBlock> unpooled_;
  Count unpooled_bytes_ = 0;  ///< Of those that the trace has on the host.

  /// What a budget does not count has a device of its own, so that a refusal's figures add up.
  trace::Device beside_budget_{.id = unreported_.gpus.size() + 1, .name = "host, outside the pool"};
  Count beside_budget_bytes_ = 0;
  Count past_budget_bytes_ = 0;
};

}  // namespace ullage::detail
