#pragma once

#include <optional>

#include "pool/pool_state.hpp"

namespace ullage::detail {

/// Changes the size of a `paged` pool's block without copying it, as `realloc` does. Thread-safe.
class Resizer {
 public:
  explicit Resizer(PoolState& state) noexcept : state_(state) {}

  /// The block begins on a page. It stays where it is if it can, and otherwise its pages move, if
  /// `may_move`. Returns its address, or nothing if it is as it was.
  std::optional<Address> resize(Address address, Bytes size, bool may_move);

 private:
  void shrink(Arena& arena, Span& block, Bytes size) const;
  bool grow_in_place(Arena& arena, Span& block, Bytes size);
  std::optional<Address> relocate(Arena& arena, Span& block, Bytes size);

  PoolState& state_;
};

}  // namespace ullage::detail
