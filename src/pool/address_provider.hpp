#pragma once

#include <cstdint>

#include "backend/backend.hpp"
#include "pool/arena.hpp"

namespace ullage::detail {

/// Reserves addresses for a pool's arenas, and gives them back. Every arena must be locked.
class AddressProvider {
 public:
  AddressProvider(Backend& backend, const ArenaList& arenas) noexcept;

  /// Gives `arena` a new vacant range in which `request` fits.
  Result<Span*> extend(Arena& arena, Request request);

  /// Gives vacant addresses back if the rest of the process may need them.
  void relieve();

  /// Gives back every address that has no pages.
  void release_vacant();

  [[nodiscard]] std::uint64_t driver_calls() const noexcept { return driver_calls_; }

 private:
  Result<Span*> reserve(Arena& arena, Bytes size);
  [[nodiscard]] Bytes generous_size(const Arena& arena, Bytes needed) const;

  Backend& backend_;
  const ArenaList& arenas_;
  Bytes page_;
  std::uint64_t driver_calls_ = 0;
};

}  // namespace ullage::detail
