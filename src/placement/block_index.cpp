#include "placement/block_index.hpp"

#include <utility>

namespace ullage::detail {

void BlockIndex::make_room() {
  if (has_room()) {
    return;
  }
  const std::vector<Span*> old = std::exchange(buckets_, std::vector<Span*>(buckets_.size() * 2));
  --shift_;
  size_ = 0;
  capacity_ *= 2;
  for (Span* chain : old) {
    while (chain != nullptr) {
      insert(*std::exchange(chain, chain->next));
    }
  }
}

bool BlockIndex::contains(const Span& span) const noexcept {
  const Span* entry = buckets_[bucket_of(span.address)];
  while (entry != nullptr && entry != &span) {
    entry = entry->next;
  }
  return entry != nullptr;
}

}  // namespace ullage::detail
