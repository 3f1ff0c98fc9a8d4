#include "pool/supply.hpp"

#include <new>

namespace ullage::detail {

void Supply::keep_headroom(Arena& arena) noexcept {
  constexpr Bytes kHeldPerSpareByte = 16;
  constexpr Bytes kLeastWorthTaking = 4 * kMiB;
  constexpr Bytes kRoomPerHeadroom = 2;

  const Bytes headroom = round_down(resident_ / kHeldPerSpareByte, kLeastWorthTaking);
  const bool has_had_frees = arena.placement.placed_blocks() > arena.placement.live_blocks();
  if (budget_ == kUnlimited || headroom == 0 || headroom > room() / kRoomPerHeadroom ||
      !arena.is_large || !has_had_frees || arena.placement.has_idle_span(headroom / 2)) {
    return;
  }
  try {
    take_headroom(arena, headroom);
  } catch (const std::bad_alloc&) {
    // The pool works without it.
  }
}

std::optional<Shortage> Supply::rule_out(Request request, const ArenaList& arenas,
                                         MemorySource& source) const {
  Bytes unused = resident_;
  for (const Arena* arena : arenas) {
    unused -= arena->live_bytes;
  }
  const Bytes least = round_up(excess_over(request.size, unused), unit());
  const Status status = least > 0 && least <= room() ? source.check_room_for(least) : Status();
  if (status) {
    return std::nullopt;
  }
  Shortage shortage = shortage_of(Shortage::Kind::device, status.error());
  shortage.is_certain = true;
  return shortage;
}

}  // namespace ullage::detail
