#include "pool/live_peak.hpp"

#include <algorithm>

namespace ullage::detail {

void borrow_allowance(Arena& borrower, Bytes live, Arena& lender) noexcept {
  const Bytes needed = excess_over(live, borrower.live_allowance);
  if (needed == 0) {
    return;
  }
  // Work repeats, so it also borrows towards the most that it has had, and comes back less often.
  const Bytes hoped_for = excess_over(borrower.highest_allowance, live);
  const Bytes unused =
      excess_over(lender.live_allowance, std::max(lender.live_bytes, lender.unlent_allowance));
  const Bytes loan =
      std::min(unused, needed + std::min(hoped_for, excess_over(unused, needed) / 2));
  lender.live_allowance -= loan;
  borrower.live_allowance += loan;
  borrower.highest_allowance = std::max(borrower.highest_allowance, borrower.live_allowance);
}

void cover_live_bytes(Arena& borrower, const Arenas& arenas) noexcept {
  for (const auto& lender : arenas) {
    borrow_allowance(borrower, borrower.live_bytes, *lender);
  }
  borrower.live_allowance = std::max(borrower.live_allowance, borrower.live_bytes);
  borrower.highest_allowance = std::max(borrower.highest_allowance, borrower.live_allowance);
}

void withdraw_allowance(Bytes size, const Arenas& arenas) noexcept {
  for (const auto& arena : arenas) {
    const Bytes taken = std::min(size, arena->live_allowance - arena->live_bytes);
    arena->live_allowance -= taken;
    size -= taken;
  }
}

Bytes live_peak(const Arenas& arenas) noexcept {
  Bytes peak = 0;
  for (const auto& arena : arenas) {
    peak += arena->live_allowance;
  }
  return peak;
}

}  // namespace ullage::detail
