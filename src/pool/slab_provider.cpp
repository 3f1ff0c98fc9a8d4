#include "pool/slab_provider.hpp"

#include <new>

namespace ullage::detail {
namespace {

constexpr Bytes kSmallestSlab = 2 * kMiB;

/// A slab is at least this fraction of what its arena holds, and so is the memory not yet needed.
constexpr Bytes kHeldPerNewByte = 4;

}  // namespace

std::optional<Shortage> SlabProvider::provide(Arena& arena, Request request) {
  if (auto shortage = rule_out(request, arenas_, backend_)) {
    return shortage;
  }
  Bytes wanted = request.size;
  for (Arena* other : arenas_) {
    const Bytes left = other->is_donor ? release_slabs(*other, wanted) : wanted;
    other->has_donated |= left < wanted;
    wanted = left;
  }
  return grow(arena, request, growth(arena));
}

std::optional<Shortage> SlabProvider::trade_for(Arena& arena, Request request, Shortage shortage) {
  const Bytes releasable = releasable_bytes();
  const bool could_help =
      shortage.kind == Shortage::Kind::device ||
      (shortage.kind == Shortage::Kind::budget && shortage.budget_needed <= allowed());
  if (releasable == 0 || !could_help) {
    return shortage;
  }
  release_idle(kUnlimited, Grain::fine);
  return grow(arena, request, releasable);
}

void SlabProvider::release_idle(Bytes wanted, Grain /*grain*/) {
  for (Arena* arena : arenas_) {
    wanted = arena->is_busy ? wanted : release_slabs(*arena, wanted);
  }
}

void SlabProvider::release_all(Arena& arena) noexcept {
  // Nobody is left to hear of a failure.
  try {
    arena.placement.for_each_reserved_range(
        [this](Range slab) { static_cast<void>(backend_.free(slab)); });
  } catch (const std::bad_alloc&) {
    return;
  }
}

Bytes SlabProvider::idle_bytes(const Arena& arena) const noexcept {
  Bytes total = 0;
  arena.placement.for_each_idle_span(
      limits_.unit, [&](const Span& span) { total += span.is_whole_range() ? span.size : 0; });
  return total;
}

std::optional<Shortage> SlabProvider::grow(Arena& arena, Request request, Bytes wanted) {
  const Bytes least = least_slab_for(request);
  if (least > limits_.largest) {
    return Shortage{.kind = Shortage::Kind::block_size, .largest_block = limits_.largest};
  }
  if (least > room()) {
    return Shortage{.kind = Shortage::Kind::budget,
                    .budget_needed = resident() - releasable_bytes() + least};
  }
  // Sizes repeat, so a whole number of these leaves no end that is too short for another.
  const Bytes generous = std::min({wanted, room(), limits_.largest}) / least * least;
  Status status = add_slab(arena, std::max(generous, least));
  if (!status && generous > least && status.error().code() == ErrorCode::out_of_memory) {
    status = add_slab(arena, least);
  }
  return status ? std::nullopt : std::optional(shortage_of(Shortage::Kind::device, status.error()));
}

Bytes SlabProvider::release_slabs(Arena& arena, Bytes wanted) {
  for (const Piece& piece : arena.placement.idle_pages(limits_.alignment)) {
    if (wanted == 0 || !piece.span->is_whole_range()) {
      continue;
    }
    Claim claim = arena.placement.claim(piece);
    ++driver_calls_;
    if (backend_.free(piece.range)) {
      arena.remove_addresses(claim);
      note_given_back(piece.range.size());
      wanted = excess_over(wanted, piece.range.size());
    }
  }
  return wanted;
}

Status SlabProvider::add_slab(Arena& arena, Bytes size) {
  arena.placement.reserve_records();
  ++driver_calls_;
  const Result<Address> address = backend_.allocate(size);
  if (!address) {
    return address.error();
  }
  note_taken(size);
  arena.placement.fill_vacant(arena.add_addresses(Range::sized(*address, size)));
  return {};
}

Bytes SlabProvider::growth(const Arena& arena) noexcept {
  return std::max(kSmallestSlab, arena.reserved_bytes / kHeldPerNewByte);
}

Bytes SlabProvider::least_slab_for(Request request) const noexcept {
  return round_up(request.size + excess_over(request.alignment, limits_.alignment), limits_.unit);
}

Bytes SlabProvider::releasable_bytes() const noexcept {
  Bytes total = 0;
  for (Arena* arena : arenas_) {
    total += arena->is_busy ? 0 : idle_bytes(*arena);
  }
  return total;
}

}  // namespace ullage::detail
