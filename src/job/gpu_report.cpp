#include "job/gpu_report.hpp"

#include "job/run_reporter.hpp"

namespace ullage::detail {

void GpuReport::trace_allocation(Address address, Bytes size, Stream stream) noexcept {
  if (is_tracing_) {
    reporter_.trace_.record(device_, trace::Allocate{{}, address, size}, stream);
  }
}

void GpuReport::trace_free(Address address, Bytes size, Stream stream) noexcept {
  if (is_tracing_) {
    reporter_.trace_.record(device_, trace::Free{{}, address, size}, stream);
  }
}

void GpuReport::resident_changed(Bytes resident) noexcept {
  if (std::exchange(resident_, resident) == resident) {
    return;
  }
  counters_->resident = resident;
  raise_to(counters_->resident_peak, resident);
  if (outside_ != 0) {
    raise_to(counters_->process_peak, outside_ + resident);
  }
  if (is_tracing_) {
    reporter_.trace_.record(device_, trace::Resident{{}, resident}, {});
  }
}

void GpuReport::spilled(Address address, Bytes live_in_next_tier, Stream stream) noexcept {
  raise_to(counters_->spilled_peak, live_in_next_tier);
  reporter_.note_first(&Counters::first_spill_ns);
  if (is_tracing_) {
    reporter_.trace_.record(device_, trace::Spill{{}, address, live_in_next_tier}, stream);
  }
}

void GpuReport::refused(Bytes size, Stream stream, std::string_view cause) noexcept {
  ++counters_->refusals;
  counters_->last_refusal.note(counters_->live, counters_->live_peak);
  reporter_.note_first(&Counters::first_refusal_ns);
  if (is_tracing_) {
    reporter_.trace_.record(device_, trace::Refuse{{}, size, std::string(cause)}, stream);
  }
}

void GpuReport::note_limits(std::optional<Bytes> budget, Bytes outside, Bytes process) noexcept {
  counters_->budget = budget.value_or(0);
  // Whatever came before the first measure had a context beside it too.
  if (outside_.exchange(outside) == 0 && outside != 0) {
    raise_to(counters_->process_peak, outside + counters_->resident_peak);
  }
  counters_->outside = outside;
  raise_to(counters_->outside_peak, outside);
  raise_to(counters_->process_peak, process);
}

void GpuReport::detach(GpuCounters& unreported) noexcept {
  counters_ = &unreported;
  is_tracing_ = false;
}

}  // namespace ullage::detail
