#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "core/spin_lock.hpp"
#include "core/tags.hpp"
#include "placement/placement.hpp"
#include "pool/paging.hpp"
#include "streams/timeline.hpp"

namespace ullage::detail {

/// The stream that may use an arena on the hot path, for as long as its state stays the same.
struct QuickStream {
  const Timeline* timeline = nullptr;
  std::uint64_t epoch = 0;

  [[nodiscard]] bool is(Stream stream) const noexcept {
    return timeline != nullptr && timeline->stream() == stream && timeline->epoch() == epoch;
  }
};

enum class Tier { fast, spill };

/// Which blocks an arena is for. Spilled ones have no tag, since a pause leaves them alone.
struct Purpose {
  Tag tag = kNoTag;
  Tier tier = Tier::fast;

  friend bool operator==(Purpose, Purpose) = default;
};

enum class Presence {
  active,
  frozen,  ///< It gets no new block and keeps its pages, while its contents are copied.
  paused,
};

/// Some addresses and the blocks in them. No page is ever shared between two arenas.
struct Arena {
  Arena(Bytes granule, bool for_large_blocks, Purpose what_for)
      : is_large(for_large_blocks), purpose(what_for), placement(granule) {}

  /// False only if `address` was never here. It needs no lock, so a free can skip other arenas.
  [[nodiscard]] bool may_hold(Address address) const noexcept {
    return lowest.load(std::memory_order_relaxed) <= address &&
           address < highest.load(std::memory_order_relaxed);
  }

  [[nodiscard]] bool serves(Purpose wanted) const noexcept {
    return purpose == wanted && presence == Presence::active;
  }

  Span& add_addresses(Range range) {
    lowest = std::min(lowest.load(), range.begin);
    highest = std::max(highest.load(), range.end);
    reserved_bytes += range.size();
    ++address_changes;
    return placement.add_vacant(range);
  }

  /// Ends the claim, and with it the arena's hold on those addresses.
  void remove_addresses(Claim& claim) noexcept {
    reserved_bytes -= claim.range().size();
    ++address_changes;
    claim.forget();
  }

  std::atomic<Address> lowest = kUnlimited;
  std::atomic<Address> highest = 0;
  const bool is_large;

  /// It changes only while the arena has no block, so a live block's needs no lock.
  Purpose purpose;

  /// Guards everything below. It starts a new cache line, because any thread reads the above.
  alignas(64) SpinLock lock;

  /// How often a thread has found another one here.
  std::atomic<unsigned> collisions = 0;

  /// Whether a block was freed since its stream was last marked.
  bool has_unmarked_frees = false;

  /// Whether queued work or a graph may touch its idle space. If so, that space keeps its pages and
  /// serves only its own stream.
  bool is_busy = false;

  /// Whether the arena that is growing should use this one's idle memory before it takes more.
  /// Like `is_busy`, it holds only from a poll until the pool is unlocked.
  bool is_donor = false;
  bool has_donated = false;
  bool keeps_memory = false;

  /// Whether a hard limit counts idle pages, so that they could make a `malloc` fail.
  bool is_crowding = false;

  Bytes live_bytes = 0;

  /// How far `live_bytes` may rise on the hot path. See live_peak.hpp.
  Bytes live_allowance = 0;
  Bytes highest_allowance = 0;
  Bytes unlent_allowance = 0;  ///< How much of its allowance it never lends.

  /// Whether a block's pages go back as soon as it is freed.
  [[nodiscard]] bool gives_back(const Span& block) const noexcept {
    return is_crowding || block.serial <= last_shared_serial;
  }

  /// Blocks up to this serial share their pages with another process, since a fork. Writing to a
  /// shared huge page copies it in small pieces, which costs far more than a new one.
  std::uint64_t last_shared_serial = 0;

  QuickStream quick_stream;
  Bytes reserved_bytes = 0;
  Bytes pending_bytes = 0;
  std::uint64_t address_changes = 0;
  Placement placement;
  std::optional<Paging> paging;  ///< Only in a job's host pool, and not for what has spilled.

  Presence presence = Presence::active;

  /// Unless it is active: the ranges that have pages, whatever its placement says.
  std::vector<Range> mapped;

  /// For a resume: whether a graph needs its idle space too.
  bool serves_graph = false;
};

using ArenaList = std::vector<Arena*>;

/// A list that only grows, so that it can be read with no lock while one thread adds to it.
class Arenas {
 public:
  static constexpr std::size_t kCapacity = 512;

  [[nodiscard]] std::size_t size() const noexcept { return size_.load(std::memory_order_acquire); }
  Arena& operator[](std::size_t index) const noexcept { return *arenas_[index]; }

  [[nodiscard]] const std::unique_ptr<Arena>* begin() const noexcept { return arenas_.data(); }
  [[nodiscard]] const std::unique_ptr<Arena>* end() const noexcept { return begin() + size(); }

  // The rest requires that every arena is locked.

  /// Makes sure that so many can be added.
  void reserve(std::size_t count) {
    for (ArenaList& list : active_) {
      list.reserve(size() + count);
    }
  }

  void add(std::unique_ptr<Arena> arena) noexcept {
    arenas_[size()] = std::move(arena);
    size_.fetch_add(1, std::memory_order_release);
    list_active();
  }

  /// Those whose pages a tier's supply may change. The list is kept up to date.
  [[nodiscard]] const ArenaList& active_in(Tier tier) const noexcept {
    return active_[static_cast<std::size_t>(tier)];
  }

  [[nodiscard]] ArenaList find(Tag tag, Presence presence) const {
    ArenaList found;
    for (const auto& arena : *this) {
      if (arena->purpose.tag == tag && arena->presence == presence) {
        found.push_back(arena.get());
      }
    }
    return found;
  }

  void change(Tag tag, Presence from, Presence to) noexcept {
    for (const auto& arena : *this) {
      if (arena->purpose.tag == tag && arena->presence == from) {
        arena->presence = to;
      }
    }
    list_active();
  }

 private:
  void list_active() noexcept {
    for (ArenaList& list : active_) {
      list.clear();
    }
    for (const auto& arena : *this) {
      if (arena->presence == Presence::active) {
        active_[static_cast<std::size_t>(arena->purpose.tier)].push_back(arena.get());
      }
    }
  }

  std::atomic<std::size_t> size_ = 0;
  std::array<std::unique_ptr<Arena>, kCapacity> arenas_;
  std::array<ArenaList, 2> active_;
};

}  // namespace ullage::detail
