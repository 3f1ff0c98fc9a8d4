#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <vector>

#include "placement/span.hpp"

namespace ullage::detail {

/// Owns the span records, and cuts and joins them. Only `reserve` touches the heap.
class SpanStore {
 public:
  [[nodiscard]] std::size_t spare_count() const noexcept { return spare_count_; }

  void reserve(std::size_t spares) {
    while (spare_count_ < spares) {
      for (Span& span : *chunks_.emplace_back(std::make_unique<Chunk>())) {
        recycle(span);
      }
    }
  }

  /// A span with no neighbours. Requires a spare record.
  Span& create(Range range) noexcept {
    Span& span = *spares_;
    spares_ = span.next;
    --spare_count_;
    span.address = range.begin;
    span.size = range.size();
    span.before = nullptr;
    span.after = nullptr;
    return span;
  }

  /// Cuts the first `size` bytes off `span`, into a new span. Requires a spare record.
  Span& split_front(Span& span, Bytes size) noexcept {
    Span& front = create(Range::sized(span.address, size));
    span.address += size;
    span.size -= size;
    link(span.before, &front);
    link(&front, &span);
    return front;
  }

  /// Cuts the last `size` bytes off `span`, into a new span. Requires a spare record.
  Span& split_back(Span& span, Bytes size) noexcept {
    span.size -= size;
    Span& back = create(Range::sized(span.end(), size));
    link(&back, span.after);
    link(&span, &back);
    return back;
  }

  /// Grows `span` over the span before it, whose record becomes spare.
  void absorb_before(Span& span) noexcept {
    Span& gone = *span.before;
    span.address = gone.address;
    span.size += gone.size;
    link(gone.before, &span);
    recycle(gone);
  }

  /// Grows `span` over the span after it, whose record becomes spare.
  void absorb_after(Span& span) noexcept {
    Span& gone = *span.after;
    span.size += gone.size;
    link(&span, gone.after);
    recycle(gone);
  }

  /// Removes `span`, so that its neighbours become edges.
  void destroy(Span& span) noexcept {
    link(span.before, nullptr);
    link(nullptr, span.after);
    recycle(span);
  }

  /// Visits every record in use, in no particular order.
  template <typename Visit>
  void for_each(Visit visit) const {
    for (const auto& chunk : chunks_) {
      for (const Span& span : *chunk) {
        if (span.state != SpanState::spare) {
          visit(span);
        }
      }
    }
  }

 private:
  using Chunk = std::array<Span, 512>;

  static void link(Span* left, Span* right) noexcept {
    if (left != nullptr) {
      left->after = right;
    }
    if (right != nullptr) {
      right->before = left;
    }
  }

  void recycle(Span& span) noexcept {
    span.state = SpanState::spare;
    span.next = spares_;
    spares_ = &span;
    ++spare_count_;
  }

  Span* spares_ = nullptr;
  std::size_t spare_count_ = 0;
  std::vector<std::unique_ptr<Chunk>> chunks_;
};

}  // namespace ullage::detail
