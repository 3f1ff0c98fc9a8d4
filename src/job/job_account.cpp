#include "job/job_account.hpp"

#include <algorithm>

namespace ullage::detail {

JobAccount::JobAccount(const std::string& folder) {
  Result<File> file = File::open(folder + "/account", File::Mode::open_or_create);
  if (Result<FileWindow> window = file ? file->map(0, sizeof(Sums)) : file.error()) {
    window_ = std::move(*window);
    job_ = reinterpret_cast<Sums*>(window_.bytes().data());
  }
}

void JobAccount::add(Bytes size) noexcept {
  for (Sums* sums : {job_, &own_}) {
    raise_to(sums->live_peak, sums->live.fetch_add(size, std::memory_order_relaxed) + size);
  }
}

void JobAccount::remove(Bytes size) noexcept {
  // A fork may free blocks that it never added.
  Bytes own = own_.live;
  while (!own_.live.compare_exchange_weak(own, excess_over(own, size))) {
  }
  job_->live.fetch_sub(std::min(own, size), std::memory_order_relaxed);
}

Bytes JobAccount::room_for_idle_pages() const noexcept {
  const Bytes live = job_->live;
  const Bytes peak = job_->live_peak;
  // Ranks never peak at quite the same moment, and must not trade pages in every step.
  const Bytes tolerated = peak + peak / 32 + 8 * kMiB;
  const bool is_in_the_way = own_.live_peak + excess_over(live, own_.live) > tolerated;
  return is_in_the_way ? excess_over(peak, live) : kUnlimited;
}

void JobAccount::after_fork_in_child() noexcept {
  own_.live = 0;
  own_.live_peak = 0;
}

}  // namespace ullage::detail
