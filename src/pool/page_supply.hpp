#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "backend/backend.hpp"
#include "pool/address_supply.hpp"
#include "pool/arena.hpp"
#include "pool/failure.hpp"

namespace ullage::detail {

/// Decides which addresses have pages, within the budget. Every arena must be locked.
///
/// It works in large pages while there is room, and in small ones when those are all that fit.
class PageSupply {
 public:
  PageSupply(Backend& backend, const Arenas& arenas, Bytes budget) noexcept;

  /// Makes idle room for `request` in `arena`, or says what ran out.
  std::optional<Shortage> provide(Arena& arena, Request request);

  /// Gives back about `wanted` bytes of idle pages of the given size.
  void release_idle(Bytes wanted, Bytes page);

  /// Gives back the idle large pages that `range` touches.
  void release_idle_at(Arena& arena, Range range);

  /// Gives back all that the arenas hold, live blocks included.
  void release_all() noexcept;

  /// Whether a hard limit has left the rest of the process less room than the pool holds.
  [[nodiscard]] bool crowds_the_process() const;

  [[nodiscard]] const Capabilities& capabilities() const noexcept { return capabilities_; }
  [[nodiscard]] Bytes budget() const noexcept { return budget_; }
  [[nodiscard]] Bytes reserved() const noexcept { return addresses_.reserved(); }
  [[nodiscard]] Bytes resident() const noexcept { return resident_; }
  [[nodiscard]] Bytes resident_peak() const noexcept { return resident_peak_; }
  [[nodiscard]] std::uint64_t driver_calls() const noexcept;

 private:
  struct Attempt {
    Bytes page = 0;
    bool recycle = false;  ///< Whether to use up idle pages even if the budget has room.
  };

  std::optional<Shortage> try_to_provide(Arena& arena, Request request, Attempt attempt);
  std::optional<Shortage> fill(std::vector<Claim> site, Attempt attempt);

  /// Whether `missing` more bytes would break the budget even with every idle page given back.
  [[nodiscard]] std::optional<Shortage> check_budget(Bytes missing, Bytes page) const noexcept;
  [[nodiscard]] Bytes over_budget(Bytes missing) const noexcept;

  /// Moves up to `wanted` bytes of idle large pages into the site, until the back end refuses.
  MoveOutcome move_idle_pages(std::vector<Claim>& site, Bytes wanted);
  void decommit_idle(Bytes wanted, Bytes page);
  void decommit(std::vector<Claim> claims);
  Status commit(Claim& claim);

  Backend& backend_;
  const Arenas& arenas_;
  Capabilities capabilities_;
  AddressSupply addresses_;
  Bytes budget_;
  Bytes resident_ = 0;
  Bytes resident_peak_ = 0;
  std::uint64_t driver_calls_ = 0;
};

}  // namespace ullage::detail
