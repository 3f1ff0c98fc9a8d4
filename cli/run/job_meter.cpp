#include "run/job_meter.hpp"

#include <algorithm>
#include <ctime>

#include "ledger/process_tree.hpp"
#include "runtime/run/counters.hpp"

namespace ullage::cli {
namespace {

using detail::Bytes;
using detail::CounterFile;
using detail::excess_over;

constexpr std::chrono::milliseconds kShortestPause{100};

/// A large tree is slow to measure, so sampling is held to a hundredth of one core.
constexpr int kPausePerWork = 100;

std::chrono::nanoseconds processor_time() {
  timespec time{};
  ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace

std::chrono::nanoseconds JobMeter::sample() {
  const auto now = std::chrono::steady_clock::now();
  if (now < next_sample_) {
    return next_sample_ - now;
  }
  const std::chrono::nanoseconds work_before = processor_time();

  // A pool may grow or shrink while we measure, and neither may be counted as outside it.
  const std::vector<int> pids = detail::process_tree(root_pid_);
  const Bytes in_pools_before = held_in_pools(pids);
  const Bytes total = detail::memory_held_by(pids);
  const Bytes in_pools = std::max(in_pools_before, held_in_pools(pids));
  total_peak_ = std::max(total_peak_, total);
  outside_peak_ = std::max(outside_peak_, excess_over(total, in_pools));

  const std::chrono::nanoseconds work = processor_time() - work_before;
  const auto pause = std::max<std::chrono::nanoseconds>(kShortestPause, work * kPausePerWork);
  next_sample_ = now + pause;
  return pause;
}

Bytes JobMeter::held_in_pools(std::span<const int> pids) const {
  Bytes total = 0;
  for (const int pid : pids) {
    Bytes newest = 0;
    for (int earlier_files = 0;; ++earlier_files) {
      const auto file =
          CounterFile::open(counters_folder_, CounterFile::name_for(pid, earlier_files));
      if (!file) {
        break;
      }
      // Pages inherited through a fork are counted with the parent.
      newest = excess_over(file->counters().resident, file->counters().inherited_resident);
    }
    total += newest;
  }
  return total;
}

}  // namespace ullage::cli
