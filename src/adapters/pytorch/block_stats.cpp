#include "adapters/pytorch/block_stats.hpp"

#include <algorithm>

namespace ullage::detail {

void BlockStats::Amount::raise_to(const Amount& other) noexcept {
  blocks = std::max(blocks, other.blocks);
  bytes = std::max(bytes, other.bytes);
  requested = std::max(requested, other.requested);
}

void BlockStats::begin_waiting(const Span& block) noexcept {
  waiting_[kAllSizes] += Amount(block);
  waiting_[size_class(is_large_block(block.size))] += Amount(block);
}

void BlockStats::end_waiting(const Span& block) noexcept {
  waiting_[kAllSizes] -= Amount(block);
  waiting_[size_class(is_large_block(block.size))] -= Amount(block);
}

void BlockStats::write_to(torch_abi::Stats& stats) const noexcept {
  Amounts added = added_;
  (added[kAllSizes] += added_[kSmallSizes]) += added_[kLargeSizes];
  for (std::size_t place = 0; place < added.size(); ++place) {
    using Field = std::int64_t Amount::*;
    const auto live_stat = [&](Field field) {
      const std::int64_t now = live(place).*field;
      const std::int64_t removed = live_at_reset_[place].*field + added[place].*field - now;
      return torch_abi::Stat{now, peak_[place].*field, added[place].*field, removed};
    };
    const auto active_stat = [&](Field field) {
      const std::int64_t now = active(place).*field;
      const std::int64_t peak = std::max(peak_[place].*field, active_peak_[place].*field);
      const std::int64_t removed = active_at_reset_[place].*field + added[place].*field - now;
      return torch_abi::Stat{now, peak, added[place].*field, removed};
    };
    stats.blocks[place] = live_stat(&Amount::blocks);
    stats.bytes[place] = live_stat(&Amount::bytes);
    stats.requested_bytes[place] = live_stat(&Amount::requested);
    stats.active_blocks[place] = active_stat(&Amount::blocks);
    stats.active_bytes[place] = active_stat(&Amount::bytes);
  }
}

void BlockStats::reset_peaks() noexcept {
  for (std::size_t place = 0; place < peak_.size(); ++place) {
    active_peak_[place] = active(place);
    peak_[place] = live(place);
    below_peak_[place] = {};
  }
}

void BlockStats::reset_totals() noexcept {
  added_ = {};
  for (std::size_t place = 0; place < peak_.size(); ++place) {
    live_at_reset_[place] = live(place);
    active_at_reset_[place] = active(place);
  }
}

[[gnu::noinline]] void BlockStats::raise_peaks() noexcept {
  for (std::size_t place = 0; place < peak_.size(); ++place) {
    const Amount now = live(place);
    active_peak_[place].raise_to(active(place));
    peak_[place].raise_to(now);
    below_peak_[place] = Amount(peak_[place]) -= now;
  }
}

}  // namespace ullage::detail
