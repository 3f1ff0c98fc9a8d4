#include "pool/address_provider.hpp"

#include <algorithm>

namespace ullage::detail {
namespace {

constexpr Bytes kLeastGenerousSize = kGiB;

/// Under an address limit, the pool holds unused no more than this fraction of what is left.
constexpr Bytes kRoomPerSpareByte = 4;

}  // namespace

AddressProvider::AddressProvider(Backend& backend, const ArenaList& arenas) noexcept
    : backend_(backend), arenas_(arenas), page_(backend.capabilities().large_page) {}

Result<Span*> AddressProvider::extend(Arena& arena, Request request) {
  const Bytes needed = round_up(request.size + excess_over(request.alignment, page_), page_);
  const Bytes generous = generous_size(arena, needed);
  Result<Span*> span = reserve(arena, generous);
  if (!span && generous > needed) {
    span = reserve(arena, needed);
  }
  if (span) {
    return span;
  }
  release_vacant();
  return reserve(arena, needed);
}

void AddressProvider::relieve() {
  const Bytes room = backend_.address_room();
  if (room == kUnlimited) {
    return;
  }
  Bytes vacant = 0;
  for (Arena* arena : arenas_) {
    for (const Piece& piece : arena->placement.vacant_pieces()) {
      vacant += piece.range.size();
    }
  }
  if (vacant > room / kRoomPerSpareByte) {
    release_vacant();
  }
}

void AddressProvider::release_vacant() {
  for (Arena* arena : arenas_) {
    for (const Piece& piece : arena->placement.vacant_pieces()) {
      Claim claim = arena->placement.claim(piece);
      ++driver_calls_;
      if (backend_.release(piece.range)) {
        arena->remove_addresses(claim);
      }
    }
  }
}

Result<Span*> AddressProvider::reserve(Arena& arena, Bytes size) {
  arena.placement.reserve_records();
  ++driver_calls_;
  const Result<Address> address = backend_.reserve(size);
  if (!address) {
    return address.error();
  }
  return &arena.add_addresses(Range::sized(*address, size));
}

Bytes AddressProvider::generous_size(const Arena& arena, Bytes needed) const {
  // Doubling keeps the ranges few, and so the partly used pages at their ends.
  const Bytes wanted = std::max(kLeastGenerousSize, arena.reserved_bytes);
  const Bytes affordable = backend_.address_room() / (4 * kRoomPerSpareByte);
  return needed + round_down(std::min(wanted, affordable), page_);
}

}  // namespace ullage::detail
