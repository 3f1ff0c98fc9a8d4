#include "placement/site.hpp"

#include <algorithm>
#include <tuple>

namespace ullage::detail {
namespace {

// A run is a stretch of free spans between live blocks. In it, idle and vacant spans alternate.

Bytes vacant_size(const Span& span) noexcept {
  return span.state == SpanState::vacant ? span.size : 0;
}

/// The first span of the run, if `vacant` is the run's first vacant span.
Span* run_led_by(Span& vacant) noexcept {
  Span* first = is_free(vacant.before) ? vacant.before : &vacant;
  return is_free(first->before) ? nullptr : first;
}

/// The site for `block`, which begins in `first` and ends in `last`. `vacant` is the total size of
/// the vacant spans from one to the other.
Site site_for(Range block, Span& first, const Span& last, Bytes vacant, Bytes page) noexcept {
  Site site{.first = &first, .extent = block, .missing = vacant};
  if (first.state == SpanState::vacant) {
    site.extent.begin = std::max(round_down(block.begin, page), first.address);
    site.missing -= site.extent.begin - first.address;
  }
  if (last.state == SpanState::vacant) {
    site.extent.end = std::min(round_up(block.end, page), last.end());
    site.missing -= last.end() - site.extent.end;
  }
  return site;
}

bool is_better(const Site& site, const std::optional<Site>& best) noexcept {
  return !best ||
         std::tie(site.missing, site.extent.begin) < std::tie(best->missing, best->extent.begin);
}

/// Slides the block along a run, trying it at the start of each span.
void search_run(Span& run, Request request, Bytes page, std::optional<Site>& best) noexcept {
  const Span* last = &run;
  Bytes vacant = vacant_size(run);
  for (Span* first = &run; is_free(first); first = first->after) {
    const Range block = Range::sized(round_up(first->address, request.alignment), request.size);
    while (last->end() < block.end) {
      last = last->after;
      if (!is_free(last)) {
        return;
      }
      vacant += vacant_size(*last);
    }
    if (first->range().contains(block.begin)) {
      const Site site = site_for(block, *first, *last, vacant, page);
      if (is_better(site, best)) {
        best = site;
      }
    }
    vacant -= vacant_size(*first);
  }
}

}  // namespace

std::optional<Site> find_site(const SpanList& vacant, Request request, Bytes page) noexcept {
  std::optional<Site> best;
  for (Span* span = vacant.first(); span != nullptr; span = span->next) {
    if (Span* run = run_led_by(*span)) {
      search_run(*run, request, page, best);
    }
  }
  return best;
}

}  // namespace ullage::detail
