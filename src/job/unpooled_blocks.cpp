#include "job/unpooled_blocks.hpp"

#include <mutex>

namespace ullage::detail {

void UnpooledBlocks::add(Range block, Unpooled reason, bool has_budget) noexcept {
  const std::lock_guard guard(mutex_);
  const Entry entry{block.size(), reason, reason != Unpooled::past_budget && has_budget};
  try {
    if (!entries_.try_emplace(block.begin, entry).second) {
      return;
    }
  } catch (const std::bad_alloc&) {
    return;
  }
  (entry.is_beside_budget ? beside_budget_bytes_ : on_host_bytes_) += block.size();
  if (reason == Unpooled::past_budget) {
    past_budget_bytes_ += block.size();
    raise_to(reporter_.counters().past_budget_peak, past_budget_bytes_);
  }
  record_resident(entry);
  // A pause does not reach it, so it has no tag.
  const Tag tag = ThreadTag::get() != kNoTag ? ThreadTag::exchange(kNoTag) : kNoTag;
  record(entry, trace::Allocate{{}, block.begin, block.size()});
  if (tag != kNoTag) {
    ThreadTag::exchange(tag);
  }
}

void UnpooledBlocks::remove(Address address) noexcept {
  const std::lock_guard guard(mutex_);
  if (const auto node = entries_.extract(address)) {
    const Entry entry = node.mapped();
    (entry.is_beside_budget ? beside_budget_bytes_ : on_host_bytes_) -= entry.size;
    past_budget_bytes_ -= entry.reason == Unpooled::past_budget ? entry.size : 0;
    record(entry, trace::Free{{}, address, entry.size});
    record_resident(entry);
  }
}

void UnpooledBlocks::record(const Entry& entry, const RunTrace::Event& event) noexcept {
  if (entry.is_beside_budget) {
    reporter_.trace().record(beside_budget_, event, {});
  } else {
    reporter_.host().record(event);
  }
}

void UnpooledBlocks::record_resident(const Entry& entry) noexcept {
  if (entry.is_beside_budget) {
    record(entry, trace::Resident{{}, beside_budget_bytes_});
  } else {
    reporter_.host().note_unpooled(on_host_bytes_);
  }
}

}  // namespace ullage::detail
