#pragma once

#include <optional>
#include <string_view>

#include "core/range.hpp"
#include "job/counters.hpp"
#include "trace/records.hpp"
#include "ullage/block.hpp"

namespace ullage::detail {

class RunReporter;

/// One GPU's part of a process's counters and trace. The caller makes one call at a time, except of
/// `note_limits`.
class GpuReport {
 public:
  GpuReport(RunReporter& reporter, GpuCounters& counters, trace::Device device, bool is_tracing)
      : reporter_(reporter),
        counters_(&counters),
        device_(std::move(device)),
        is_tracing_(is_tracing) {}

  [[nodiscard]] bool is_tracing() const noexcept { return is_tracing_; }

  /// `live` includes the new block.
  void count_allocation(Bytes live) noexcept {
    constexpr auto kRelaxed = std::memory_order_relaxed;
    counters_->allocations.store(counters_->allocations.load(kRelaxed) + 1, kRelaxed);
    note_live(live);
    if (live > counters_->live_peak.load(kRelaxed)) {
      counters_->live_peak.store(live, kRelaxed);
    }
  }

  void note_live(Bytes live) noexcept { counters_->live.store(live, std::memory_order_relaxed); }

  void trace_allocation(Address address, Bytes size, Stream stream) noexcept;
  void trace_free(Address address, Bytes size, Stream stream) noexcept;
  void resident_changed(Bytes resident) noexcept;
  void spilled(Address address, Bytes live_in_next_tier, Stream stream) noexcept;
  void refused(Bytes size, Stream stream, std::string_view cause) noexcept;

  /// The last two are 0 if they are unknown.
  void note_limits(std::optional<Bytes> budget, Bytes outside, Bytes process) noexcept;

  /// In a fork, whose frees are not its parent's.
  void detach(GpuCounters& unreported) noexcept;

 private:
  RunReporter& reporter_;
  GpuCounters* counters_;
  trace::Device device_;
  bool is_tracing_;
  Bytes resident_ = 0;
  std::atomic<Bytes> outside_ = 0;  ///< As last measured.
};

}  // namespace ullage::detail
