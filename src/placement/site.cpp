#include "placement/site.hpp"

#include <algorithm>
#include <tuple>

namespace ullage::detail {
namespace {

constexpr int kMostHolesTried = 128;
constexpr int kMostSpansInSite = 128;

bool is_better(const std::optional<Site>& site, const std::optional<Site>& best) noexcept {
  return site && (!best || std::tie(site->missing, site->extent.begin) <
                               std::tie(best->missing, best->extent.begin));
}

std::optional<Site> site_of(Range block, Span& first, Bytes page) noexcept {
  if (!first.range().contains(block.begin)) {
    return std::nullopt;
  }
  Site site{.first = &first, .extent = block};
  const Span* span = &first;
  for (int count = 0; count < kMostSpansInSite && is_free(span); ++count) {
    if (span->state == SpanState::vacant) {
      const Range hole = span->range().within(block.touched_pages(page));
      site.extent = {std::min(site.extent.begin, hole.begin), std::max(site.extent.end, hole.end)};
      site.missing += hole.size();
    }
    if (span->end() >= block.end) {
      return site;
    }
    span = span->after;
  }
  return std::nullopt;
}

/// The site that reaches back into the hole from the end of the idle span after it. A block that
/// has just outgrown that span then needs no more pages than it grew by.
std::optional<Site> site_back_into(Span& hole, Request request, Bytes page) noexcept {
  if (!is_in_state(hole.after, SpanState::idle) || hole.after->end() < request.size) {
    return std::nullopt;
  }
  const Address begin = round_down(hole.after->end() - request.size, request.alignment);
  return site_of(Range::sized(begin, request.size), hole, page);
}

}  // namespace

std::optional<Site> site_at(Span& first, Request request, Bytes page) noexcept {
  const Address begin = round_up(first.address, request.alignment);
  return site_of(Range::sized(begin, request.size), first, page);
}

std::optional<Site> find_site(const SizeBins& vacant, Request request, Bytes page) noexcept {
  std::optional<Site> best;
  int tried = 0;
  const auto consider = [&](const std::optional<Site>& site) {
    best = is_better(site, best) ? site : best;
  };
  const auto try_holes = [&](Span* hole, const Span* end) {
    for (; hole != end && tried < kMostHolesTried; hole = vacant.after(*hole), ++tried) {
      if (is_free(hole->before)) {
        consider(site_at(*hole->before, request, page));
      }
      consider(site_at(*hole, request, page));
      consider(site_back_into(*hole, request, page));
    }
  };
  // Smaller holes come second, since they fit only with idle space beside them.
  Span* large_enough = vacant.first_near(request.size);
  try_holes(large_enough, nullptr);
  try_holes(vacant.first_near(0), large_enough);
  return best;
}

}  // namespace ullage::detail
