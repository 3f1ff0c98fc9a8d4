#include "pool/idle_pages.hpp"

#include <algorithm>

namespace ullage::detail {
namespace {

struct Candidate {
  Placement* placement;
  Piece piece;
};

std::vector<Candidate> list_candidates(const Arenas& arenas, Bytes page, IdleOrder order) {
  std::vector<Candidate> candidates;
  for (const auto& arena : arenas) {
    for (const Piece& piece : arena->placement.idle_pages(page)) {
      candidates.push_back({&arena->placement, piece});
    }
  }
  std::stable_sort(candidates.begin(), candidates.end(),
                   [](const Candidate& left, const Candidate& right) {
                     return left.piece.range.size() < right.piece.range.size();
                   });
  if (order == IdleOrder::fewest_calls) {
    std::reverse(candidates.begin(), candidates.end());
  }
  return candidates;
}

}  // namespace

Bytes idle_page_bytes(const Arenas& arenas, Bytes page) noexcept {
  Bytes total = 0;
  for (const auto& arena : arenas) {
    total += arena->placement.idle_page_bytes(page);
  }
  return total;
}

std::vector<Claim> claim_idle_pages(const Arenas& arenas, Bytes wanted, Bytes page,
                                    IdleOrder order) {
  std::vector<Claim> claims;
  if (wanted == 0) {
    return claims;
  }
  Bytes left = round_up(std::min(wanted, kMaxSize), page);
  for (auto [placement, piece] : list_candidates(arenas, page, order)) {
    // Blocks are placed from the front of a span, so its last pages are the least likely to be
    // used.
    piece.range.begin = piece.range.end - std::min(left, piece.range.size());
    claims.push_back(placement->claim(piece));
    left -= piece.range.size();
    if (left == 0) {
      break;
    }
  }
  return claims;
}

}  // namespace ullage::detail
