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

}  // namespace

std::optional<Site> site_at(Span& first, Request request, Bytes page) noexcept {
  const Range block = Range::sized(round_up(first.address, request.alignment), request.size);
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

std::optional<Site> find_site(const SizeBins& vacant, Request request, Bytes page) noexcept {
  std::optional<Site> best;
  int tried = 0;
  const auto try_holes = [&](Span* hole, const Span* end) {
    for (; hole != end && tried < kMostHolesTried; hole = vacant.after(*hole), ++tried) {
      for (Span* first : {hole->before, hole}) {
        const auto site = is_free(first) ? site_at(*first, request, page) : std::nullopt;
        best = is_better(site, best) ? site : best;
      }
    }
  };
  // Smaller holes come second, since they fit only with idle space beside them.
  Span* large_enough = vacant.first_near(request.size);
  try_holes(large_enough, nullptr);
  try_holes(vacant.first_near(0), large_enough);
  return best;
}

}  // namespace ullage::detail
