// A paused arena's placement is left as it was, and `Arena::mapped` says what really has pages.

#include "pool/page_supply.hpp"

namespace ullage::detail {

void PageSupply::withdraw_pages(Arena& arena) noexcept {
  const RunOfCalls run(backend_);
  std::erase_if(arena.mapped, [this](Range range) {
    ++driver_calls_;
    try {
      if (!backend_.decommit(range)) {
        return false;
      }
    } catch (const std::bad_alloc&) {
      return false;
    }
    // Reading zeros in place of a paused block would be worse than a crash.
    backend_.set_trap(range, true);
    note_given_back(range.size());
    return true;
  });
}

std::optional<Shortage> PageSupply::restore_pages(const ArenaList& paused) {
  Bytes missing = 0;
  for (Arena* arena : paused) {
    withdraw_pages(*arena);
    if (!arena->mapped.empty()) {
      const Error error(ErrorCode::system, "the driver would not take back its old pages");
      return shortage_of(Shortage::Kind::fault, error);
    }
    if (!arena->serves_graph) {
      forget_idle_pages(*arena);
    }
    arena->placement.for_each_resident_range([&](Range range) { missing += range.size(); });
  }

  const RunOfCalls run(backend_);
  const Bytes page = capabilities_.small_page;
  std::optional<Shortage> shortage = check_budget(missing, page);
  if (!shortage) {
    decommit_idle(over_budget(missing), page);
    shortage = check_room_for(missing);
  }
  for (auto arena = paused.begin(); !shortage && arena != paused.end(); ++arena) {
    shortage = commit_resident_ranges(**arena);
  }
  if (shortage) {
    for (Arena* arena : paused) {
      withdraw_pages(*arena);
    }
  }
  return shortage;
}

void PageSupply::forget_idle_pages(Arena& arena) const {
  std::vector<Claim> claims;
  for (const Piece& piece : arena.placement.idle_pages(capabilities_.small_page)) {
    claims.push_back(arena.placement.claim(piece));
    claims.back().set_has_pages(false);
    backend_.set_trap(piece.range, false);
  }
}

std::optional<Shortage> PageSupply::commit_resident_ranges(Arena& arena) {
  std::vector<Range> ranges;
  arena.placement.for_each_resident_range([&](Range range) { ranges.push_back(range); });
  arena.mapped.reserve(ranges.size());
  for (const Range range : ranges) {
    ++driver_calls_;
    if (const Status status = backend_.commit(range); !status) {
      return shortage_of(Shortage::Kind::device, status.error());
    }
    arena.mapped.push_back(range);
    note_taken(range.size());
  }
  return std::nullopt;
}

}  // namespace ullage::detail
