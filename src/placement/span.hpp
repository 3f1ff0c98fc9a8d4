#pragma once

#include <cstdint>

#include "core/range.hpp"

namespace ullage::detail {

enum class SpanState : std::uint8_t {
  spare,    ///< An unused record.
  live,     ///< A block.
  pending,  ///< A block that was freed, but that queued work may still touch.
  idle,     ///< Free, with pages behind it.
  vacant,   ///< Free, with no pages.
  claimed,  ///< Set aside while its pages change.
};

/// The record of one stretch of addresses. It lives on the host, and fills one cache line.
struct alignas(64) Span {
  Address address = 0;
  Bytes size = 0;

  /// Neighbours by address. Null at the edge of a reserved range.
  Span* before = nullptr;
  Span* after = nullptr;

  /// Links in whichever list holds spans of this state.
  Span* next = nullptr;
  Span* previous = nullptr;

  std::uint64_t serial = 0;   ///< If live: tells this block from others that had its address.
  std::uint32_t padding = 0;  ///< If live: how much of `size` is rounding.
  std::uint16_t bin = 0;      ///< If free: its size class. If live: its kind, for Paging.
  SpanState state = SpanState::spare;
  bool has_other_uses : 1 = false;  ///< If live: whether its free must wait for other streams.
  bool is_on_trial : 1 = false;     ///< If live: whether it is yet to prove dense. See Paging.

  [[nodiscard]] Address end() const noexcept { return address + size; }
  [[nodiscard]] Range range() const noexcept { return {address, end()}; }
  [[nodiscard]] Bytes requested() const noexcept { return size - padding; }
};

inline bool is_in_state(const Span* span, SpanState state) noexcept {
  return span != nullptr && span->state == state;
}

inline bool is_free(const Span* span) noexcept {
  return is_in_state(span, SpanState::idle) || is_in_state(span, SpanState::vacant);
}

/// A list threaded through the spans themselves. The newest is first.
class SpanList {
 public:
  [[nodiscard]] Span* first() const noexcept { return first_; }

  void push(Span& span) noexcept {
    span.previous = nullptr;
    span.next = first_;
    if (first_ != nullptr) {
      first_->previous = &span;
    }
    first_ = &span;
  }

  void remove(Span& span) noexcept {
    Span*& link = span.previous != nullptr ? span.previous->next : first_;
    link = span.next;
    if (span.next != nullptr) {
      span.next->previous = span.previous;
    }
  }

 private:
  Span* first_ = nullptr;
};

}  // namespace ullage::detail
