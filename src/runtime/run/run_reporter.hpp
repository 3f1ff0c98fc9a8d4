#pragma once

#include <optional>

#include "core/spin_lock.hpp"
#include "pool/event_sink.hpp"
#include "runtime/run/counters.hpp"
#include "runtime/run/settings.hpp"
#include "trace/recorder.hpp"

namespace ullage::detail {

/// Keeps this process's counters, and its trace if one was asked for, under `ullage run`.
/// Nothing that goes wrong here stops the job: it is said once, and the job goes on.
class RunReporter final : public EventSink {
 public:
  explicit RunReporter(RunSettings settings);

  void allocated(Address address, Bytes size, Stream stream) noexcept override;
  void freed(Address address, Bytes size, Stream stream) noexcept override;
  void resident_changed(Bytes resident) noexcept override;
  void refused(const Refusal& refusal, Stream stream) noexcept override;

  void note_barely_written(Bytes size) noexcept;
  void note_outside(Bytes size) noexcept;

  /// Lets go of the parent's files, and starts the child's own.
  void after_fork_in_child(const Statistics& inherited) noexcept;

 private:
  void open_counters(Bytes live, Bytes resident) noexcept;
  Status start_trace();

  template <typename Event>
  void record(const Event& event, Stream stream) noexcept;

  RunSettings settings_;
  std::optional<CounterFile> file_;
  Counters unreported_{};  ///< Stands in when there is no file.
  Counters* counters_ = &unreported_;

  SpinLock trace_lock_;
  std::optional<trace::Recorder> recorder_;
  Bytes inherited_live_ = 0;
};

}  // namespace ullage::detail
