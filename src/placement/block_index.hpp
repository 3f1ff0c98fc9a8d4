#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <utility>
#include <vector>

#include "placement/span.hpp"

namespace ullage::detail {

/// Live spans by address: a hash table chained through the spans. Only `make_room` touches the
/// heap.
class BlockIndex {
 public:
  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] bool has_room() const noexcept { return size_ < capacity_; }

  void make_room() {
    if (has_room()) {
      return;
    }
    const std::size_t count = std::max(kLeastBuckets, 2 * buckets_.size());
    const std::vector<Span*> old = std::exchange(buckets_, std::vector<Span*>(count));
    shift_ = 64 - static_cast<unsigned>(std::countr_zero(count));
    size_ = 0;
    capacity_ = count / kBucketsPerBlock;
    for (Span* chain : old) {
      while (chain != nullptr) {
        insert(*std::exchange(chain, chain->next));
      }
    }
  }

  void insert(Span& span) noexcept {
    Span*& bucket = buckets_[bucket_of(span.address)];
    span.next = bucket;
    bucket = &span;
    ++size_;
  }

  /// The link that points at the block at `address`. It is null if there is no such block.
  [[nodiscard]] Span*& link_to(Address address) noexcept {
    Span** link = &buckets_[bucket_of(address)];
    while (*link != nullptr && (*link)->address != address) {
      link = &(*link)->next;
    }
    return *link;
  }

  /// Returns the block that `link` pointed at.
  Span& remove(Span*& link) noexcept {
    --size_;
    return *std::exchange(link, link->next);
  }

  [[nodiscard]] bool contains(const Span& span) const noexcept {
    const Span* entry = buckets_[bucket_of(span.address)];
    while (entry != nullptr && entry != &span) {
      entry = entry->next;
    }
    return entry != nullptr;
  }

  template <typename Visit>
  void for_each(Visit visit) const {
    for (Span* block : buckets_) {
      for (; block != nullptr; block = block->next) {
        visit(*block);
      }
    }
  }

 private:
  static constexpr std::size_t kLeastBuckets = 2048;
  static constexpr std::size_t kBucketsPerBlock = 8;

  [[nodiscard]] std::size_t bucket_of(Address address) const noexcept {
    return (address >> 6) * kGoldenRatio >> shift_;
  }

  std::vector<Span*> buckets_ = std::vector<Span*>(2);
  unsigned shift_ = 63;
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
};

}  // namespace ullage::detail
