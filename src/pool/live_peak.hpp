#pragma once

#include "pool/arena.hpp"

namespace ullage::detail {

/// Keeps the pool's live peak exact, with no counter that arenas must share on the hot path.
///
/// Each arena has an allowance, and the allowances add up to the peak. While every arena stays
/// within its own, there can be no new peak. One that passes it borrows what the others are not
/// using, and only what they cannot lend raises the peak. Every arena must be locked.
void cover_live_bytes(Arena& borrower, const Arenas& arenas) noexcept;

/// Borrows towards having `live` bytes, from one lender. The sum stays as it is, so only the two
/// need be locked.
void borrow_allowance(Arena& borrower, Bytes live, Arena& lender) noexcept;

/// Takes up to `size` out of the allowances, as far as they are unused.
void withdraw_allowance(Bytes size, const Arenas& arenas) noexcept;

Bytes live_peak(const Arenas& arenas) noexcept;

}  // namespace ullage::detail
