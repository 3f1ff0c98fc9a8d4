#include "placement/growth_range.hpp"

#include <algorithm>
#include <tuple>

namespace ullage::detail {
namespace {

constexpr int kMostHolesTried = 128;
constexpr int kMostSpansInRange = 128;

bool is_better(const std::optional<GrowthRange>& growth,
               const std::optional<GrowthRange>& best) noexcept {
  return growth && (!best || std::tie(growth->missing, growth->extent.begin) <
                                 std::tie(best->missing, best->extent.begin));
}

std::optional<GrowthRange> growth_range_of(Range block, Span& first, Bytes page) noexcept {
  if (!first.range().contains(block.begin)) {
    return std::nullopt;
  }
  GrowthRange growth{.first = &first, .extent = block};
  const Span* span = &first;
  for (int count = 0; count < kMostSpansInRange && is_free(span); ++count) {
    if (span->state == SpanState::vacant) {
      const Range hole = span->range().within(block.touched_pages(page));
      growth.extent = {std::min(growth.extent.begin, hole.begin),
                       std::max(growth.extent.end, hole.end)};
      growth.missing += hole.size();
    }
    if (span->end() >= block.end) {
      return growth;
    }
    span = span->after;
  }
  return std::nullopt;
}

/// The growth range that reaches back into the hole from the end of the idle span after it. A block
/// that has just outgrown that span then needs no more pages than it grew by.
std::optional<GrowthRange> growth_range_back_into(Span& hole, Request request,
                                                  Bytes page) noexcept {
  if (!is_in_state(hole.after, SpanState::idle) || hole.after->end() < request.size) {
    return std::nullopt;
  }
  const Address begin = round_down(hole.after->end() - request.size, request.alignment);
  return growth_range_of(Range::sized(begin, request.size), hole, page);
}

}  // namespace

std::optional<GrowthRange> growth_range_at(Span& first, Request request, Bytes page) noexcept {
  const Address begin = round_up(first.address, request.alignment);
  return growth_range_of(Range::sized(begin, request.size), first, page);
}

std::optional<GrowthRange> find_growth_range(const SizeBins& vacant, Request request,
                                             Bytes page) noexcept {
  std::optional<GrowthRange> best;
  int tried = 0;
  const auto consider = [&](const std::optional<GrowthRange>& growth) {
    best = is_better(growth, best) ? growth : best;
  };
  const auto try_holes = [&](Span* hole, const Span* end) {
    for (; hole != end && tried < kMostHolesTried; hole = vacant.after(*hole), ++tried) {
      if (is_free(hole->before)) {
        consider(growth_range_at(*hole->before, request, page));
      }
      consider(growth_range_at(*hole, request, page));
      consider(growth_range_back_into(*hole, request, page));
    }
  };
  // Smaller holes come second, since they fit only with idle space beside them.
  Span* large_enough = vacant.first_near(request.size);
  try_holes(large_enough, nullptr);
  try_holes(vacant.first_near(0), large_enough);
  return best;
}

}  // namespace ullage::detail
