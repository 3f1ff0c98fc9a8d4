#include "support/pool_model.hpp"

#include <stdexcept>

namespace ullage::testing {
namespace {

using detail::Bytes;
using detail::Range;

void require(bool holds, const std::string& broken) {
  if (!holds) {
    throw std::logic_error(broken);
  }
}

Range range_of(const Block& block) {
  return Range::sized(detail::BlockAccess::address(block), block.size());
}

/// Visits a byte in every small page of the block, and its last.
template <typename Visit>
void for_each_marker(const Block& block, Visit visit) {
  auto* bytes = static_cast<unsigned char*>(block.data());
  for (std::size_t offset = 0; offset < block.size(); offset += 4096) {
    visit(bytes[offset]);
  }
  visit(bytes[block.size() - 1]);
}

}  // namespace

PoolModel::PoolModel(StrictBackend& backend, const ModelOptions& options)
    : backend_(backend), options_(options), pool_(backend, {.budget = {options.budget}}) {}

PoolModel::~PoolModel() {
  backend_.in_use = {};
}

bool PoolModel::allocate(detail::Request request) {
  const Result<Block, detail::Refusal> block = pool_.allocate(request);
  if (!block) {
    const Bytes own = detail::round_up(request.size, backend_.capabilities().small_page);
    require(!options_.guaranteed || touched_bytes() + own > *options_.guaranteed,
            "refused a request that the guarantee covers");
    return false;
  }

  const Range range = range_of(*block);
  const Bytes alignment = std::max(request.alignment, backend_.capabilities().alignment);
  require(block->size() == request.size, "gave the wrong size");
  require(range.begin % alignment == 0, "gave a misaligned block");
  require(backend_.in_use.overlap(range) == 0, "gave a block that overlaps a live one");
  require(backend_.committed.covers(range), "gave a block with no pages");

  const auto fill = static_cast<unsigned char>(++allocations_ % 255 + 1);
  if (options_.has_memory) {
    for_each_marker(*block, [&](unsigned char& byte) { byte = fill; });
  }
  blocks_.push_back({*block, fill});
  backend_.in_use.add(range);
  live_peak_ = std::max(live_peak_, backend_.in_use.size());
  return true;
}

void PoolModel::free(std::size_t choice) {
  if (blocks_.empty()) {
    return;
  }
  std::swap(blocks_[choice % blocks_.size()], blocks_.back());
  const Live live = blocks_.back();
  blocks_.pop_back();

  if (options_.has_memory) {
    for_each_marker(live.block, [&](unsigned char byte) {
      if (byte != live.fill) {
        require(false, "changed a live block's contents");
      }
    });
  }
  const Range range = range_of(live.block);
  backend_.in_use.remove(range);
  const detail::FreeOutcome outcome =
      live.fill % 2 == 0 ? pool_.deallocate(live.block) : pool_.deallocate(range.begin);
  require(outcome == detail::FreeOutcome::freed, "refused to free a live block");
}

void PoolModel::free_all() {
  while (!blocks_.empty()) {
    free(0);
  }
}

void PoolModel::trim() {
  const Bytes before = backend_.committed.size();
  const Bytes released = pool_.idle().trim();
  require(released == before - backend_.committed.size(), "misreported a trim");
  require(!options_.guaranteed || backend_.committed.size() == touched_bytes(),
          "kept idle pages after a trim");
}

void PoolModel::check() {
  const Status status = pool_.inspect().check_invariants();
  require(status.ok(), status ? "" : status.error().what());
  require(backend_.broken_rules.empty(),
          backend_.broken_rules.empty() ? "" : backend_.broken_rules.front());
  require(backend_.committed_peak <= options_.budget, "passed the budget");

  const Statistics figures = pool_.statistics();
  require(figures.live_bytes == backend_.in_use.size(), "miscounted live bytes");
  require(figures.live_peak_bytes == live_peak_, "miscounted the live peak");
  require(figures.live_blocks == blocks_.size(), "miscounted live blocks");
  require(figures.allocations == allocations_, "miscounted allocations");
  require(figures.resident_bytes == backend_.committed.size(), "miscounted resident bytes");
  require(figures.resident_peak_bytes == backend_.committed_peak, "miscounted the resident peak");
  require(figures.stranded_bytes == touched_bytes() - figures.live_bytes, "miscounted stranding");
  require(figures.driver_calls == backend_.calls, "miscounted driver calls");
}

Bytes PoolModel::touched_bytes() const {
  RangeSet pages;
  for (const Live& live : blocks_) {
    pages.add(range_of(live.block).touched_pages(backend_.capabilities().small_page));
  }
  return pages.size();
}

}  // namespace ullage::testing
