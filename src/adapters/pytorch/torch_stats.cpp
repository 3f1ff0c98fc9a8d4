#include "adapters/pytorch/torch_stats.hpp"

#include <algorithm>
#include <utility>

namespace ullage::detail {
namespace {

using torch_abi::Stat;
using torch_abi::StatArray;

/// For a figure that is measured, and not counted as it changes.
void move_to(Stat& stat, Bytes value) noexcept {
  const std::int64_t change = static_cast<std::int64_t>(value) - stat.current;
  stat.current += change;
  stat.peak = std::max(stat.peak, stat.current);
  stat.added += std::max<std::int64_t>(change, 0);
  stat.removed += std::max<std::int64_t>(-change, 0);
}

struct BySize {
  void add(const Extent& extent, Bytes amount) noexcept {
    values[kAllSizes] += amount;
    values[size_class(extent.is_large)] += amount;
  }

  void write_to(StatArray& stats) const noexcept {
    for (std::size_t place = 0; place < stats.size(); ++place) {
      move_to(stats[place], values[place]);
    }
  }

  std::array<Bytes, 3> values{};
};

/// The parts of `extents` that no extent of the same sort in `others` covers. Both are sorted.
std::vector<Extent> without(const std::vector<Extent>& extents, const std::vector<Extent>& others) {
  std::vector<Extent> rest;
  auto first = others.begin();
  for (Extent extent : extents) {
    while (first != others.end() && first->range.end <= extent.range.begin) {
      ++first;
    }
    for (auto other = first; other != others.end() && other->range.begin < extent.range.end;
         ++other) {
      if (other->is_segment != extent.is_segment) {
        continue;
      }
      if (extent.range.begin < other->range.begin) {
        rest.emplace_back(extent).range.end = other->range.begin;
      }
      extent.range.begin = std::min(other->range.end, extent.range.end);
    }
    if (!extent.range.empty()) {
      rest.push_back(extent);
    }
  }
  return rest;
}

}  // namespace

void TorchStats::uses_ended(const Span& block) noexcept {
  blocks_.end_waiting(block);
  tell(Change::reusable, block);
}

void TorchStats::extents_changed(std::vector<Extent> extents) noexcept {
  const std::vector<Extent> before = std::exchange(extents_, std::move(extents));
  for (const Extent& gone : without(before, extents_)) {
    measured_.shrinkages += gone.is_segment ? 0 : 1;
    tell(gone.is_segment ? Change::segment_removed : Change::unmapped, gone);
  }
  for (const Extent& added : without(extents_, before)) {
    measured_.growths += added.is_segment ? 0 : 1;
    tell(added.is_segment ? Change::segment_added : Change::mapped, added);
  }

  BySize count;
  BySize bytes;
  std::map<PrivatePoolId, BySize> bytes_by_pool;
  for (const Extent& extent : extents_) {
    count.add(extent, 1);
    bytes.add(extent, extent.range.size());
    if (extent.pool != kNoPool) {
      bytes_by_pool[extent.pool].add(extent, extent.range.size());
      reserved_by_pool_.try_emplace(extent.pool);
    }
  }
  count.write_to(measured_.segments);
  bytes.write_to(measured_.reserved_bytes);
  for (auto& [id, stats] : reserved_by_pool_) {
    bytes_by_pool[id].write_to(stats);
  }
}

torch_abi::Stats TorchStats::read(Bytes stranded) {
  move_to(measured_.stranded_bytes, stranded);
  torch_abi::Stats stats = measured_;
  blocks_.write_to(stats);
  stats.reserved_by_pool.assign(reserved_by_pool_.begin(), reserved_by_pool_.end());
  return stats;
}

torch_abi::Usage TorchStats::usage(const Span* block) const noexcept {
  return {.block = block != nullptr ? counted_size(*block) : 0,
          .allocated = blocks_.live_bytes(),
          .reserved = static_cast<Bytes>(measured_.reserved_bytes[kAllSizes].current)};
}

template <typename Visit>
void TorchStats::for_each_measured_stat(Visit visit) {
  visit(measured_.stranded_bytes);
  for (StatArray* stats : {&measured_.segments, &measured_.reserved_bytes}) {
    std::for_each(stats->begin(), stats->end(), visit);
  }
  for (auto& [id, stats] : reserved_by_pool_) {
    std::for_each(stats.begin(), stats.end(), visit);
  }
}

void TorchStats::reset_peaks() noexcept {
  blocks_.reset_peaks();
  for_each_measured_stat([](Stat& stat) { stat.peak = stat.current; });
}

void TorchStats::reset_totals() noexcept {
  blocks_.reset_totals();
  for_each_measured_stat([](Stat& stat) { stat = {stat.current, stat.peak}; });
  measured_.retries = 0;
  measured_.refusals = 0;
  measured_.waits = 0;
  measured_.growths = 0;
  measured_.shrinkages = 0;
}

[[gnu::noinline]] void TorchStats::note_unusual_free(const Span& block) noexcept {
  tell(Change::freed, block);
  if (block.has_other_uses) {
    blocks_.begin_waiting(block);
  } else {
    tell(Change::reusable, block);
  }
}

[[gnu::noinline]] void TorchStats::tell(Change change, const Span& block) const noexcept {
  if (history != nullptr) {
    history->hear(
        {change, block.address, block.requested(), block.stream, PrivatePools::pool_of(block)});
  }
}

void TorchStats::tell(Change change, const Extent& extent) const noexcept {
  if (history != nullptr) {
    history->hear(
        {change, extent.range.begin, extent.range.size(), extent.stream.handle, extent.pool});
  }
}

std::vector<torch_abi::SegmentView> take_snapshot(const std::vector<Extent>& extents,
                                                  const std::vector<const Span*>& blocks) {
  using State = torch_abi::BlockView::State;
  std::vector<torch_abi::SegmentView> segments;
  segments.reserve(extents.size());
  auto block = blocks.begin();
  for (const Extent& extent : extents) {
    torch_abi::SegmentView& segment = segments.emplace_back();
    segment = {.address = extent.range.begin,
               .size = extent.range.size(),
               .stream = extent.stream.handle,
               .is_large = extent.is_large,
               .is_run_of_pages = !extent.is_segment,
               .pool = extent.pool};
    Address next = extent.range.begin;
    const auto add_gap_up_to = [&](Address address) {
      if (next < address) {
        segment.blocks.push_back({.address = next, .size = address - next});
      }
    };
    for (; block != blocks.end() && (*block)->address < extent.range.end; ++block) {
      const Span& span = **block;
      add_gap_up_to(span.address);
      segment.blocks.push_back(
          {span.address, span.size, span.requested(),
           span.state == SpanState::live ? State::live : State::awaiting_streams});
      segment.stream = span.stream;
      next = span.end();
    }
    add_gap_up_to(extent.range.end);
  }
  return segments;
}

}  // namespace ullage::detail
