#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "placement/span.hpp"

namespace ullage::detail {

/// Live spans by address: a hash table chained through the spans. Only `make_room` touches the
/// heap.
class BlockIndex {
 public:
  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] bool has_room() const noexcept { return size_ < capacity_; }

  void make_room();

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

  void remove(Span*& link) noexcept {
    link = link->next;
    --size_;
  }

  [[nodiscard]] bool contains(const Span& span) const noexcept;

 private:
  static constexpr unsigned kInitialBits = 11;
  static constexpr std::size_t kBucketsPerBlock = 8;

  [[nodiscard]] std::size_t bucket_of(Address address) const noexcept {
    return (address >> 6) * kGoldenRatio >> shift_;
  }

  std::vector<Span*> buckets_ = std::vector<Span*>(std::size_t{1} << kInitialBits);
  unsigned shift_ = 64 - kInitialBits;
  std::size_t size_ = 0;
  std::size_t capacity_ = buckets_.size() / kBucketsPerBlock;
};

}  // namespace ullage::detail
