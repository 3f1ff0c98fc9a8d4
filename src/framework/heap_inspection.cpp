// Figures, snapshots and events.

#include <algorithm>

#include "framework/heap.hpp"

namespace ullage::detail {
namespace {

using framework::BlockView;
using framework::SegmentView;

/// The parts of `runs` that are in none of `holes`. Both are sorted.
template <typename Hole>
std::vector<ResidentRun> without(const std::vector<ResidentRun>& runs,
                                 const std::vector<Hole>& holes) {
  std::vector<ResidentRun> rest;
  auto hole = holes.begin();
  for (ResidentRun run : runs) {
    while (hole != holes.end() && hole->range.end <= run.range.begin) {
      ++hole;
    }
    for (auto next = hole; next != holes.end() && next->range.begin < run.range.end; ++next) {
      if (run.range.begin < next->range.begin) {
        rest.push_back({{run.range.begin, next->range.begin}, run.is_large});
      }
      run.range.begin = std::min(next->range.end, run.range.end);
    }
    if (!run.range.empty()) {
      rest.push_back(run);
    }
  }
  return rest;
}

template <typename Item>
void sort_by_address(std::vector<Item>& items) {
  std::sort(items.begin(), items.end(), [](const Item& left, const Item& right) {
    return left.range.begin < right.range.begin;
  });
}

/// Counts and bytes, for small blocks and for large.
struct Holdings {
  std::array<Bytes, 3> count{};
  std::array<Bytes, 3> bytes{};

  void add(Range range, bool is_large) noexcept {
    ++count[size_class(is_large)];
    bytes[size_class(is_large)] += range.size();
  }
};

using BlocksByAddress = std::map<Address, std::pair<HeldBlock, BlockView::State>>;

void tile(SegmentView& segment, const BlocksByAddress& blocks) {
  const Address end = segment.address + segment.size;
  Address next = segment.address;
  const auto add_gap_up_to = [&](Address address) {
    if (next < address) {
      segment.blocks.push_back({.address = next, .size = address - next});
    }
  };
  for (auto entry = blocks.lower_bound(next); entry != blocks.end() && entry->first < end;
       ++entry) {
    const auto& [block, state] = entry->second;
    add_gap_up_to(block.address);
    segment.blocks.push_back(
        {block.address, counted_size(block.requested), block.requested, state});
    segment.stream = block.stream.handle;
    next = block.address + counted_size(block.requested);
  }
  add_gap_up_to(end);
}

template <typename Visit>
void for_each_measured_tally(framework::HeapFigures& figures,
                             std::map<framework::PoolId, framework::Tallies>& by_pool,
                             Visit visit) {
  visit(figures.stranded_bytes);
  for (framework::Tallies* tallies : {&figures.segments, &figures.reserved_bytes}) {
    std::for_each(tallies->begin(), tallies->end(), visit);
  }
  for (auto& [id, tallies] : by_pool) {
    std::for_each(tallies.begin(), tallies.end(), visit);
  }
}

}  // namespace

framework::HeapFigures Heap::figures() noexcept {
  collect_finished();
  const Guard guard(lock_);
  if (is_usable()) {
    recount_if_changed();
    move_to(measured_.stranded_bytes, stranded_bytes());
  }
  framework::HeapFigures figures = measured_;
  tallies_.write_to(figures);
  figures.reserved_by_pool.assign(reserved_by_pool_.begin(), reserved_by_pool_.end());
  return figures;
}

void Heap::reset_peaks() noexcept {
  const Guard guard(lock_);
  tallies_.reset_peaks();
  for_each_measured_tally(measured_, reserved_by_pool_, reset_peak);
}

void Heap::reset_totals() noexcept {
  const Guard guard(lock_);
  tallies_.reset_totals();
  for_each_measured_tally(measured_, reserved_by_pool_, detail::reset_totals);
  measured_.retries = 0;
  measured_.refusals = 0;
  measured_.waits = 0;
  measured_.growths = 0;
  measured_.shrinkages = 0;
}

framework::HeapUsage Heap::usage(const void* address) noexcept {
  const Guard guard(lock_);
  const HeldBlock* block = live_.find(address_of(address));
  return {.block = block != nullptr ? counted_size(block->requested) : 0,
          .allocated = tallies_.live_bytes(),
          .reserved = static_cast<Bytes>(measured_.reserved_bytes[kAllSizes].current)};
}

std::vector<SegmentView> Heap::segments() noexcept {
  if (!is_usable()) {
    return {};
  }
  collect_finished();
  const Guard guard(lock_);
  recount_reserved();
  std::vector<SegmentView> views;
  views.reserve(runs_.size());
  for (const ResidentRun& run : runs_) {
    views.push_back({.address = run.range.begin,
                     .size = run.range.size(),
                     .is_large = run.is_large,
                     .is_run_of_pages = true});
  }
  for (const auto& [id, pool] : private_pools_) {
    for (const auto& [address, segment] : pool.segments()) {
      views.push_back({.address = address,
                       .size = segment.range.size(),
                       .stream = segment.stream.handle,
                       .is_large = segment.is_large,
                       .pool = id});
    }
  }

  BlocksByAddress blocks;
  live_.for_each([&](const HeldBlock& block) {
    blocks[block.address] = {block, BlockView::State::live};
  });
  for (const auto& [address, waiting] : waiting_) {
    blocks[address] = {waiting.block, BlockView::State::awaiting_streams};
  }
  for (SegmentView& view : views) {
    tile(view, blocks);
  }
  std::sort(views.begin(), views.end(),
            [](const auto& left, const auto& right) { return left.address < right.address; });
  return views;
}

void Heap::set_listener(framework::HeapListener* listener) noexcept {
  const Guard guard(lock_);
  listener_ = listener;
  choose_path();
}

void Heap::choose_path() noexcept {
  is_quick_ = engine_ != nullptr && !is_behind_ && listener_ == nullptr &&
              (report_ == nullptr || !report_->is_tracing());
}

void Heap::tell(Change change, const HeldBlock& block) noexcept {
  if (report_ != nullptr && change == Change::allocated) {
    report_->trace_allocation(block.address, block.requested, block.stream);
  } else if (report_ != nullptr && change == Change::reusable) {
    report_->trace_free(block.address, block.requested, block.stream);
  }
  if (listener_ != nullptr) {
    const PoolId pool = block.is_private ? owner_of(block.address).first : framework::kNoPool;
    listener_->hear({change, block.address, block.requested, block.stream.handle, pool});
  }
}

void Heap::tell(Change change, const Segment& segment, PoolId id) noexcept {
  if (listener_ != nullptr) {
    listener_->hear({change, segment.range.begin, segment.range.size(), segment.stream.handle, id});
  }
}

void Heap::recount_if_changed() {
  if (engine_->hold_pages_still().driver_calls != driver_calls_at_recount_) {
    recount_reserved();
  }
}

void Heap::recount_reserved() {
  driver_calls_at_recount_ = engine_->hold_pages_still().driver_calls;
  std::vector<ResidentRun> all_runs = engine_->resident_runs();
  away_ = 0;
  for (const ResidentRun& run : all_runs) {
    away_ += run.is_away ? run.range.size() : 0;
  }
  const std::vector<ResidentRun> before = std::exchange(runs_, main_runs(std::move(all_runs)));
  for (const ResidentRun& run : without(before, runs_)) {
    ++measured_.shrinkages;
    tell(Change::unmapped, {.range = run.range}, framework::kNoPool);
  }
  for (const ResidentRun& run : without(runs_, before)) {
    ++measured_.growths;
    tell(Change::mapped, {.range = run.range}, framework::kNoPool);
  }

  Holdings all;
  std::map<PoolId, Holdings> by_pool;
  for (const ResidentRun& run : runs_) {
    all.add(run.range, run.is_large);
  }
  for (const auto& [id, pool] : private_pools_) {
    for (const auto& [address, segment] : pool.segments()) {
      all.add(segment.range, segment.is_large);
      by_pool[id].add(segment.range, segment.is_large);
      if (id != framework::kNoPool) {
        reserved_by_pool_.try_emplace(id);
      }
    }
  }
  for (auto& [id, tallies] : reserved_by_pool_) {
    move_to(tallies, by_pool[id].bytes[kSmallSizes], by_pool[id].bytes[kLargeSizes]);
  }
  move_to(measured_.segments, all.count[kSmallSizes], all.count[kLargeSizes]);
  move_to(measured_.reserved_bytes, all.bytes[kSmallSizes], all.bytes[kLargeSizes]);
  if (report_ != nullptr) {
    report_->resident_changed(excess_over(all.bytes[kSmallSizes] + all.bytes[kLargeSizes], away_));
  }
}

std::vector<ResidentRun> Heap::main_runs(std::vector<ResidentRun> runs) const {
  std::vector<ResidentRun> lent;
  for (const auto& [id, pool] : private_pools_) {
    for (const auto& [address, segment] : pool.segments()) {
      lent.push_back({segment.range});
    }
  }
  sort_by_address(runs);
  sort_by_address(lent);
  return without(runs, lent);
}

Bytes Heap::unused_in_private_pools() const {
  Bytes unused = 0;
  for (const auto& [id, pool] : private_pools_) {
    unused += pool.unused_bytes();
  }
  return unused;
}

Bytes Heap::stranded_bytes() const {
  return engine_->statistics().stranded_bytes + unused_in_private_pools();
}

}  // namespace ullage::detail
