#include "job/run_reporter.hpp"

#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <mutex>

#include "advise/pool_errors.hpp"
#include "core/log.hpp"
#include "core/thread.hpp"
#include "runtime/limits.hpp"
#include "job/ranks.hpp"

namespace ullage::detail {
namespace {

/// Smaller blocks are too many to count in a figure that all processes share.
constexpr Bytes kSmallestInJobAccount = 64 * kKiB;

std::uint64_t monotonic_ns() noexcept {
  const std::chrono::nanoseconds now = std::chrono::steady_clock::now().time_since_epoch();
  return static_cast<std::uint64_t>(now.count());
}

Counters::Share& share_of_this_core(Counters& counters) noexcept {
  return counters.shares[this_core() % counters.shares.size()];
}

}  // namespace

RunReporter::RunReporter(RunSettings settings, std::optional<Bytes> host_budget)
    : settings_(std::move(settings)) {
  host_.budget = host_budget.value_or(0);
  open_counters(0, 0);
}

void RunReporter::allocated(Address address, Bytes size, Stream stream) noexcept {
  Counters::Share& share = share_of_this_core(*counters_);
  share.allocations.fetch_add(1, std::memory_order_relaxed);
  share.live.fetch_add(size, std::memory_order_relaxed);
  if (size >= kSmallestInJobAccount) {
    job_.add(size);
  }
  if (settings_.record_path) {
    trace_.record(host_, trace::Allocate{{}, address, size}, stream);
  }
}

void RunReporter::freed(Address address, Bytes size, Stream stream) noexcept {
  share_of_this_core(*counters_).live.fetch_sub(size, std::memory_order_relaxed);
  if (size >= kSmallestInJobAccount) {
    job_.remove(size);
  }
  if (settings_.record_path) {
    trace_.record(host_, trace::Free{{}, address, size}, stream);
  }
}

void RunReporter::spilled(Address address, SpillFigures figures, Stream stream) noexcept {
  raise_to(counters_->spilled_peak, figures.live);
  raise_to(counters_->spill_pages_peak, figures.pages);
  note_first(&Counters::first_spill_ns);
  trace_.record(host_, trace::Spill{{}, address, figures.live}, stream);
}

void RunReporter::resident_changed(Bytes resident) noexcept {
  if (resident > counters_->resident_peak) {
    counters_->resident_peak = resident;
    look_for_rank();
  }
  counters_->resident = resident;
  record_resident();
}

void RunReporter::live_peak_rose(Bytes peak) noexcept {
  raise_to(counters_->live_peak, peak);
}

void RunReporter::addresses_changed(std::span<const Range> reserved) noexcept {
  counters_->addresses.set(reserved);
}

void RunReporter::refused(const Refusal& refusal, Stream stream) noexcept {
  look_for_rank();
  ++counters_->refusals;
  counters_->last_failed_malloc = 0;
  counters_->last_refusal.note(counters_->live(), counters_->live_peak);
  note_first(&Counters::first_refusal_ns);
  // The cause is short enough to be held without the heap.
  const trace::Refuse record{{}, refusal.requested, std::string(cause_of(refusal))};
  trace_.record(host_, record, stream);
}

void RunReporter::note_unpooled(Range block, Unpooled reason) noexcept {
  const std::lock_guard guard(unpooled_mutex_);
  const bool has_budget = counters_->budget != 0 || current_limit() != kUnlimited;
  const UnpooledBlock record{block.size(), reason, reason != Unpooled::past_budget && has_budget};
  try {
    if (!unpooled_.try_emplace(block.begin, record).second) {
      return;
    }
  } catch (const std::bad_alloc&) {
    return;
  }
  (record.is_beside_budget ? beside_budget_bytes_ : unpooled_bytes_) += block.size();
  if (reason == Unpooled::past_budget) {
    past_budget_bytes_ += block.size();
    raise_to(counters_->past_budget_peak, past_budget_bytes_);
  }
  record_resident_with(record);
  // A pause does not reach it, so it has no tag.
  const Tag tag = ThreadTag::get() != kNoTag ? ThreadTag::exchange(kNoTag) : kNoTag;
  trace_.record(device_of(record), trace::Allocate{{}, block.begin, block.size()}, {});
  if (tag != kNoTag) {
    ThreadTag::exchange(tag);
  }
}

void RunReporter::forget_unpooled(Address address) noexcept {
  const std::lock_guard guard(unpooled_mutex_);
  if (const auto node = unpooled_.extract(address)) {
    const UnpooledBlock block = node.mapped();
    (block.is_beside_budget ? beside_budget_bytes_ : unpooled_bytes_) -= block.size;
    past_budget_bytes_ -= block.reason == Unpooled::past_budget ? block.size : 0;
    trace_.record(device_of(block), trace::Free{{}, address, block.size}, {});
    record_resident_with(block);
  }
}

void RunReporter::note_budget(std::optional<Bytes> budget) noexcept {
  const std::lock_guard guard(trace_.lock());
  host_.budget = budget.value_or(0);
  counters_->budget = host_.budget;
}

GpuReport* RunReporter::add_gpu(const std::string& name, GpuAllocator allocator,
                                std::optional<Bytes> budget) {
  look_for_rank();
  const std::lock_guard guard(trace_.lock());
  if (gpus_in_file_ == counters_->gpus.size()) {
    return nullptr;
  }
  GpuCounters& counters = counters_->gpus[gpus_in_file_++];
  name.copy(counters.name.data(), counters.name.size() - 1);
  counters.budget = budget.value_or(0);
  counters.allocator = allocator;
  const trace::Device device{.id = gpus_in_file_, .name = name, .budget = budget.value_or(0)};
  return &gpus_.emplace_back(*this, counters, device, settings_.record_path.has_value());
}

void RunReporter::note_pause(Tag tag, bool is_paused) noexcept {
  counters_->has_paused = 1;
  const Tag own = ThreadTag::exchange(tag);
  trace_.record(host_, trace::Pause{{}, is_paused ? 1U : 0U}, {});
  ThreadTag::exchange(own);
}

void RunReporter::before_fork() noexcept {
  unpooled_mutex_.lock();
  trace_.lock().lock();
}

void RunReporter::after_fork() noexcept {
  trace_.lock().unlock();
  unpooled_mutex_.unlock();
}

void RunReporter::after_fork_in_child(const Statistics& inherited) noexcept {
  host_.inherited_live = inherited.live_bytes + unpooled_bytes_;
  beside_budget_.inherited_live = beside_budget_bytes_;
  for (GpuReport& gpu : gpus_) {
    gpu.detach(unreported_.gpus.front());
  }
  gpus_in_file_ = 0;
  job_.after_fork_in_child();
  const AddressTable addresses = counters_->addresses;
  open_counters(inherited.live_bytes, inherited.resident_bytes);
  counters_->addresses = addresses;
  counters_->is_forked = 1;
}

void RunReporter::open_counters(Bytes live, Bytes resident) noexcept {
  counters_ = &unreported_;
  file_.reset();
  try {
    Result<CounterFile> file = CounterFile::create(settings_.folders());
    if (file) {
      counters_ = &file_.emplace(std::move(*file)).counters();
    } else if (file.error().driver_code() != ENOENT) {
      // With no folder, the run has ended or is on another machine: nobody is waiting.
      say(std::string("this process will be missing from the summary: ") + file.error().what());
    }
  } catch (const std::bad_alloc&) {
    say("this process will be missing from the summary: the heap is full");
  }
  trace_.restart(counters_->trace, file_.has_value());

  counters_->version = Counters::kVersion;
  counters_->start_ns = monotonic_ns();
  counters_->inherited_live = live;
  counters_->inherited_resident = resident;
  counters_->budget = host_.budget;
  counters_->shares.front().live += live - counters_->live();
  counters_->live_peak = live;
  counters_->resident = resident;
  counters_->resident_peak = resident;
  look_for_rank();
  counters_->pid = static_cast<std::uint64_t>(::getpid());
}

void RunReporter::look_for_rank() noexcept {
  if (counters_->rank_plus_one != 0) {
    return;
  }
  if (const std::optional<std::uint64_t> rank = launcher_rank()) {
    counters_->rank_count = launcher_rank_count().value_or(0);
    counters_->rank_plus_one = *rank + 1;
    trace_.note_rank(*rank);
  }
}

void RunReporter::record_resident() noexcept {
  trace_.record(host_, trace::Resident{{}, counters_->resident + unpooled_bytes_}, {});
}

void RunReporter::record_resident_with(const UnpooledBlock& block) noexcept {
  if (block.is_beside_budget) {
    trace_.record(beside_budget_, trace::Resident{{}, beside_budget_bytes_}, {});
  } else {
    record_resident();
  }
}

void RunReporter::note_first(Count Counters::*moment) noexcept {
  if (std::uint64_t never = 0; counters_->*moment == never) {
    (counters_->*moment).compare_exchange_strong(never, monotonic_ns());
  }
}

}  // namespace ullage::detail
