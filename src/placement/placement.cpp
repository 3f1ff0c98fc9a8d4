#include "placement/placement.hpp"

#include <algorithm>

namespace ullage::detail {

Span* Placement::place(Request request) {
  reserve_records();
  if (Span* block = place_quickly(request)) {
    return block;
  }
  const Request whole = rounded(request);
  for (Span* idle = idle_.first_near(whole.size); idle != nullptr; idle = idle_.after(*idle)) {
    if (round_up(idle->address, whole.alignment) + whole.size <= idle->end()) {
      return place_aligned(*idle, request);
    }
  }
  return nullptr;
}

Span* Placement::shrink(Span& block, Bytes size) {
  spans_.reserve(1);
  if (const Bytes kept = round_up(size, granule_); kept < block.size) {
    make_idle(spans_.split_back(block, block.size - kept));
  }
  block.padding = static_cast<std::uint32_t>(block.size - size);
  return is_in_state(block.after, SpanState::idle) ? block.after : nullptr;
}

bool Placement::grow(Span& block, Bytes size) {
  if (const Bytes extra = round_up(size, granule_) - block.size; extra > 0) {
    if (!is_in_state(block.after, SpanState::idle) || block.after->size < extra) {
      return false;
    }
    spans_.reserve(kRecordsPerCut);
    cut(*block.after, Range::sized(block.end(), extra));
    spans_.absorb_after(block);
  }
  block.padding = static_cast<std::uint32_t>(block.size - size);
  return true;
}

void Placement::set_aside(Span*& block) noexcept {
  block->state = SpanState::pending;
  block->has_other_uses = false;
  blocks_.remove(block);
  ++spans_set_aside_;
}

void Placement::free_set_aside(Span& span) noexcept {
  --spans_set_aside_;
  make_idle(span);
}

Span& Placement::add_vacant(Range range) {
  spans_.reserve(1);
  Span& span = spans_.create(range);
  file_as(span, SpanState::vacant);
  return span;
}

void Placement::reserve_records() {
  spans_.reserve(kRecordsPerCut);
  blocks_.make_room();
}

void Placement::fill_vacant(Span& vacant) noexcept {
  vacant_.remove(vacant);
  make_idle(vacant);
}

std::optional<Site> Placement::find_site(Request request, Bytes page) const noexcept {
  return detail::find_site(vacant_, rounded(request), page);
}

std::optional<Site> Placement::site_after(const Span& block, Bytes size,
                                          Bytes page) const noexcept {
  return is_free(block.after) ? site_at(*block.after, rounded({size - block.size}), page)
                              : std::nullopt;
}

Site Placement::site_in(Span& vacant, Request request, Bytes page) const {
  return site_at(vacant, rounded(request), page).value();
}

std::vector<Piece> Placement::idle_pages(Bytes page) const {
  std::vector<Piece> pieces;
  for (Span* idle = idle_.first_near(page); idle != nullptr; idle = idle_.after(*idle)) {
    if (const Range pages = idle->range().whole_pages(page); !pages.empty()) {
      pieces.push_back({idle, pages});
    }
  }
  return pieces;
}

std::vector<Piece> Placement::vacant_pieces() const {
  std::vector<Piece> pieces;
  for (Span* vacant = vacant_.first_near(0); vacant != nullptr; vacant = vacant_.after(*vacant)) {
    pieces.push_back({vacant, vacant->range()});
  }
  return pieces;
}

Claim Placement::claim(Piece piece) {
  spans_.reserve(kRecordsPerCut);
  const bool has_pages = piece.span->state == SpanState::idle;
  return {*this, cut(*piece.span, piece.range), has_pages};
}

std::vector<Claim> Placement::claim(const Site& site) {
  std::vector<Claim> claims;
  for (Span* span = site.first; span != nullptr && span->address < site.extent.end;) {
    Span* next = span->after;
    claims.push_back(claim(Piece{span, span->range().within(site.extent)}));
    span = next;
  }
  return claims;
}

Request Placement::rounded(Request request) const noexcept {
  return {round_up(request.size, granule_), std::max(request.alignment, granule_)};
}

Span* Placement::place_aligned(Span& idle, Request request) noexcept {
  const Request whole = rounded(request);
  const Range block = Range::sized(round_up(idle.address, whole.alignment), whole.size);
  return make_live(cut(idle, block), request.size);
}

void Placement::make_vacant(Span& span) noexcept {
  if (is_in_state(span.before, SpanState::vacant)) {
    vacant_.remove(*span.before);
    spans_.absorb_before(span);
  }
  if (is_in_state(span.after, SpanState::vacant)) {
    vacant_.remove(*span.after);
    spans_.absorb_after(span);
  }
  file_as(span, SpanState::vacant);
}

Span& Placement::cut(Span& free, Range part) noexcept {
  const SpanState state = free.state;
  bins_for(state).remove(free);
  if (part.begin > free.address) {
    file_as(spans_.split_front(free, part.begin - free.address), state);
  }
  if (part.end == free.end()) {
    return free;
  }
  Span& middle = spans_.split_front(free, part.size());
  file_as(free, state);
  return middle;
}

void Placement::file_as(Span& span, SpanState state) noexcept {
  span.state = state;
  bins_for(state).insert(span);
}

SizeBins& Placement::bins_for(SpanState state) noexcept {
  return state == SpanState::idle ? idle_ : vacant_;
}

}  // namespace ullage::detail
