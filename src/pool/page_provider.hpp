#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "backend/backend.hpp"
#include "pool/address_provider.hpp"
#include "pool/idle_pages.hpp"
#include "pool/provider.hpp"

namespace ullage::detail {

/// Decides which addresses have pages.
///
/// It works in large pages while there is room, and in small ones when those are all that fit.
class PageProvider final : public Provider {
 public:
  /// `live_peak` is the most that its tier has ever had live.
  PageProvider(Backend& backend, const ArenaList& arenas, Limit budget,
               const Bytes& live_peak) noexcept;

  std::optional<Shortage> provide(Arena& arena, Request request) override;
  void release_idle(Bytes wanted, Grain grain) override;
  void release_idle_at(Arena& arena, Range range) override;
  void release_all(Arena& arena) noexcept override;

  [[nodiscard]] Bytes idle_bytes(const Arena& arena) const noexcept override;
  [[nodiscard]] bool crowds_the_process() const override;
  [[nodiscard]] Bytes alignment() const noexcept override { return capabilities_.alignment; }
  [[nodiscard]] Bytes unit() const noexcept override { return capabilities_.small_page; }
  [[nodiscard]] std::uint64_t driver_calls() const noexcept override;

  /// Makes idle room right after a block, for it to grow to `size`. False if there can be none.
  [[nodiscard]] bool provide_after(Arena& arena, const Span& block, Bytes size);

  /// `provide`, for a block that takes the place of `replaced` bytes of pages, which do not count
  /// against the budget. If it succeeds, give those back with `release_exactly`.
  [[nodiscard]] bool provide_instead(Arena& arena, Request request, Bytes replaced);
  void release_exactly(Arena& arena, Piece idle);

  /// Gives back every idle page, and the addresses that a limit would count.
  void make_way();

  /// Takes a paused arena's pages. Any that the back end refuses stay in `Arena::mapped`.
  void withdraw_pages(Arena& arena) noexcept;

  /// Makes a paused arena's idle space vacant, so that it gets no pages again.
  void forget_idle_pages(Arena& arena) const;

  /// Gives paused arenas the pages that their placements say they have, and lists those in
  /// `Arena::mapped`. After a shortage, some may have been given.
  std::optional<Shortage> map_again(const ArenaList& paused);

 private:
  /// Ends a run of back-end calls, however it is left.
  class RunOfCalls {
   public:
    explicit RunOfCalls(Backend& backend) noexcept : backend_(backend) {}
    RunOfCalls(const RunOfCalls&) = delete;
    RunOfCalls& operator=(const RunOfCalls&) = delete;
    ~RunOfCalls() { backend_.drop_spares(); }

   private:
    Backend& backend_;
  };

  struct Attempt {
    Bytes page = 0;

    /// Past this resident size, idle pages are used up first even if the budget has room.
    Bytes recycles_above = kUnlimited;

    /// Past this resident size, the idle parts of large pages are given back first.
    Bytes splits_above = kUnlimited;
    bool takes_from_donors = false;
  };

  void take_headroom(Arena& arena, Bytes size, Bytes block_size) override;
  [[nodiscard]] Attempt roomy_attempt(const Arena& arena, Request request) const noexcept;

  /// The page to give a large block while there is room.
  [[nodiscard]] Bytes page_for(Bytes block_size) const noexcept;

  /// How far the pool may grow for this request before it recycles idle pages.
  [[nodiscard]] Bytes worth_holding(Request request) const noexcept;

  /// How far the pool may grow for this request before it splits large pages that are partly idle.
  [[nodiscard]] Bytes worth_keeping_whole(Request request) const noexcept;

  std::optional<Shortage> try_to_provide(Arena& arena, Request request, Attempt attempt);
  std::optional<Shortage> fill(Arena& arena, std::vector<Claim> growth, Attempt attempt);

  /// Whether `missing` more bytes would break the budget even with every idle page given back.
  [[nodiscard]] std::optional<Shortage> check_budget(Bytes missing, Bytes page) const noexcept;

  /// Whether the budget or the device lacks room for `missing` more bytes as things stand.
  [[nodiscard]] std::optional<Shortage> check_room_for(Bytes missing);
  [[nodiscard]] Bytes over_budget(Bytes missing) const noexcept;

  /// Moves up to `wanted` bytes of idle large pages into the growth range, which must lack that
  /// many, until the back end refuses.
  MoveOutcome move_idle_pages(Arena& arena, std::vector<Claim>& growth, Bytes wanted);
  void decommit_idle(Bytes wanted, Bytes page);
  void decommit(std::vector<Claim> claims);
  Status commit(Claim& claim, Bytes page);

  Backend& backend_;
  const ArenaList& arenas_;
  const Bytes& live_peak_;
  const Capabilities capabilities_;
  Bytes capacity_ = kUnlimited;  ///< As the back end gave it when the pool was last empty.
  Bytes moved_since_peak_ = 0;   ///< About how much has had to come from idle pages elsewhere.
  AddressProvider addresses_;
  IdlePages idle_;
  std::uint64_t driver_calls_ = 0;
};

}  // namespace ullage::detail
