#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "backend/memory_source.hpp"
#include "pool/arena.hpp"
#include "pool/failure.hpp"

namespace ullage::detail {

/// Gives a pool's arenas their memory, within the budget, and takes it back from those that are not
/// busy. Every arena must be locked.
class Supply {
 public:
  enum class Grain {
    coarse,  ///< Only what is cheap to take again.
    fine,
  };

  explicit Supply(Bytes budget) noexcept : own_budget_(budget), budget_(budget) {}
  Supply(const Supply&) = delete;
  Supply& operator=(const Supply&) = delete;
  virtual ~Supply() = default;

  /// Makes idle room for `request` in `arena`, or says what ran out.
  virtual std::optional<Shortage> provide(Arena& arena, Request request) = 0;

  /// The same, by means that are worse than using another arena's idle space.
  virtual std::optional<Shortage> provide_dearly(Arena& /*arena*/, Request /*request*/,
                                                 Shortage shortage) {
    return shortage;
  }

  /// Takes a little more than `arena` needs, if there is a budget with plenty of room. Blocks never
  /// land in quite the same places twice, so without that a later step would grow the pool again.
  void keep_headroom(Arena& arena) noexcept;

  /// Gives back about `wanted` bytes of idle memory.
  virtual void release_idle(Bytes wanted, Grain grain) = 0;

  /// Gives back the idle memory that `range` touches, if that is cheap.
  virtual void release_idle_at(Arena& /*arena*/, Range /*range*/) {}

  /// Gives back all that the arena holds, live blocks included.
  virtual void release_all(Arena& arena) noexcept = 0;

  /// How much of the arena could be given back, were it not busy.
  [[nodiscard]] virtual Bytes idle_bytes(const Arena& arena) const noexcept = 0;

  /// Whether a hard limit counts idle pages against the rest of the process.
  [[nodiscard]] virtual bool crowds_the_process() const { return false; }

  [[nodiscard]] virtual Bytes alignment() const noexcept = 0;

  /// Memory comes and goes in multiples of this.
  [[nodiscard]] virtual Bytes unit() const noexcept = 0;
  [[nodiscard]] virtual std::uint64_t driver_calls() const noexcept = 0;

  /// Lowers the budget until the next call. Requires that `resident()` is within it.
  void set_limit(Bytes limit) noexcept {
    limit_ = limit;
    budget_ = std::min(own_budget_, limit_);
  }

  /// It may be below `resident()`. Nothing more is then taken until enough has gone back.
  void set_budget(Bytes budget) noexcept {
    own_budget_ = budget;
    budget_ = std::min(own_budget_, limit_);
    held_when_budget_set_ = resident_;
  }

  /// The arenas' allowances forget the live peak when a span restarts it, but the work that reached
  /// it will come again.
  void remember_live_peak(Bytes peak) noexcept { remembered_live_peak_ = peak; }

  [[nodiscard]] bool has_kept_budget() const noexcept {
    return resident_ <= std::max(budget_, held_when_budget_set_);
  }

  [[nodiscard]] Bytes budget() const noexcept { return budget_; }
  [[nodiscard]] Bytes resident() const noexcept { return resident_; }
  [[nodiscard]] Bytes resident_peak() const noexcept { return resident_peak_; }

 protected:
  /// Tries to give `arena` this much idle room in one piece, all of it new.
  virtual void take_headroom(Arena& arena, Bytes size) = 0;

  /// Refuses a request that the device could not hold even if every unused byte went back. One that
  /// passes the budget too is left for the budget to refuse.
  [[nodiscard]] std::optional<Shortage> rule_out(Request request, const ArenaList& arenas,
                                                 MemorySource& source) const;

  [[nodiscard]] Bytes remembered_live_peak() const noexcept { return remembered_live_peak_; }
  [[nodiscard]] Bytes room() const noexcept { return excess_over(budget_, resident_); }

  void note_taken(Bytes size) noexcept {
    resident_ += size;
    resident_peak_ = std::max(resident_peak_, resident_);
  }
  void note_given_back(Bytes size) noexcept { resident_ -= size; }

  /// Counts pages again that were left out for a moment, with no effect on the peak.
  void note_kept(Bytes size) noexcept { resident_ += size; }

 private:
  Bytes own_budget_;
  Bytes limit_ = kUnlimited;
  Bytes held_when_budget_set_ = 0;
  Bytes budget_;
  Bytes resident_ = 0;
  Bytes resident_peak_ = 0;
  Bytes remembered_live_peak_ = 0;
};

}  // namespace ullage::detail
