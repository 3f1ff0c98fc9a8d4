#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <variant>
#include <vector>

#include "backend/backend.hpp"
#include "backend/slab_backend.hpp"
#include "core/pool_bypass.hpp"
#include "pool/arena.hpp"
#include "pool/block_access.hpp"
#include "pool/event_sink.hpp"
#include "pool/failure.hpp"
#include "pool/lanes.hpp"
#include "pool/pending_frees.hpp"
#include "pool/supply.hpp"
#include "ullage/result.hpp"

namespace ullage::detail {

class HostBackend;
class PageSupply;

using AnyBackend = std::variant<Backend*, SlabBackend*>;

struct EngineOptions {
  Bytes budget = kUnlimited;

  /// Null if the device queues no work. It and `sink` must outlive the pool.
  DeviceStreams* streams = nullptr;

  /// Whether the host may touch a new block at once, in no stream's order. Then every free waits.
  bool is_host_visible = false;

  EventSink* sink = nullptr;

  /// The back end again, for the host pool of a job that has not chosen a pool, and so must not
  /// hold more memory than under `malloc`. See `Paging`. Only such a pool can `resize`.
  HostBackend* paged = nullptr;
  FindRequester find_requester = []() noexcept { return Requester{}; };

  // These two are for such a pool, and run with no lock held.
  std::function<void()> before_giving_back{};
  std::function<void(Bytes)> kept{};  ///< Told how much freed memory an arena has kept.

  /// Frees every block that was noted as cached. Runs with no lock held.
  std::function<void()> release_cached{};

  /// Frees blocks, if it can, so that a request of this size may fit. Runs with no lock held.
  std::function<bool(std::size_t)> reclaim{};

  /// Told the resident size after it has grown. Runs with no lock held.
  std::function<void(Bytes)> grew{};

  /// Told the size of a request that may make the pool grow. Runs with no lock held.
  std::function<void(Bytes)> before_growth{};

  /// Where blocks go when all else has failed. It must outlive the pool.
  std::optional<AnyBackend> next_tier{};
  Bytes spill_limit = kUnlimited;

  /// Told the size of each block that has gone there. Runs with no lock held.
  std::function<void(Bytes)> spilled{};
};

/// How a request may be met.
struct Terms {
  Tag tag = kNoTag;

  /// If not, the caller has more to try, and a failure is not counted.
  bool may_spill = true;
  bool counts_refusal = true;
};

/// Addresses that all have pages, or would were they not paused.
struct ResidentRun {
  Range range;
  bool is_large = false;  ///< Whether its arena is for large blocks.
  bool is_away = false;   ///< Whether it is spilled or paused.
};

/// The pool itself, on any back end. Thread-safe.
///
/// The hot path locks one arena, and a trade of allowance locks a lane's two, in order. Everything
/// else locks the whole pool: first `mutex_`, where waiters can sleep, then each arena in order.
class PoolEngine {
 public:
  /// Larger blocks have their own arena, so that small, long-lived ones do not pin their pages.
  static constexpr Bytes kLargestSmallBlock = kMiB;

  /// `backend` must outlive the pool.
  explicit PoolEngine(Backend& backend, EngineOptions options = {});
  explicit PoolEngine(SlabBackend& backend, EngineOptions options = {});
  PoolEngine(AnyBackend backend, EngineOptions options);
  PoolEngine(const PoolEngine&) = delete;
  PoolEngine& operator=(const PoolEngine&) = delete;
  ~PoolEngine();

  /// For callers that may use a block on a stream that they never name, as PyTorch's do. From now
  /// on freed memory stays mapped, and serves only its own stream, until memory is short or `trim`
  /// is called and a fence from `mark_all_work` has passed. That runs with the pool locked.
  void distrust_streams(std::function<Fence()> mark_all_work) noexcept;

  /// The hot path alone: no driver call, system call or heap allocation. Gives the empty block if
  /// the request needs more than that.
  Block allocate_quickly(Request request, Stream stream) noexcept;

  Result<Block, Refusal> allocate(Request request, Stream stream = {}, Terms terms = {});

  FreeOutcome deallocate(const Block& block, Stream stream = {}) noexcept;
  FreeOutcome deallocate(Address address, Stream stream = {}) noexcept;

  /// Changes the size of the block at `address`, which begins on a page, and copies none of it. It
  /// stays where it is if it can, and otherwise its pages move, if `may_move`. Returns its address,
  /// or nothing if it is as it was.
  std::optional<Address> resize(Address address, Bytes size, bool may_move);

  [[nodiscard]] bool is_live(const Block& block) noexcept;

  // These two require a live block.
  [[nodiscard]] bool is_paused(const Block& block) noexcept;
  [[nodiscard]] Purpose purpose_of(const Block& block) const noexcept {
    return arenas_[BlockAccess::arena(block)].purpose;
  }

  /// Makes the block's free wait for a stream, or for a fence. They fail if it is not live.
  [[nodiscard]] bool add_use(const Block& block, const StreamView& stream);
  [[nodiscard]] bool add_use(const Block& block, Fence fence);

  /// The fence of a graph that still needs some of the pool's memory, or null.
  std::shared_ptr<DeviceWideFence> find_open_graph();

  /// Waits for queued work, and gives back every idle page. Returns how many bytes that was.
  Bytes trim() noexcept;

  /// The same without waiting, so pages that queued work may touch stay.
  Bytes trim_without_waiting() noexcept;

  /// For when the process has been given a hard limit: gives back all that the limit counts.
  void make_way() noexcept;

  /// Gives back about `wanted` bytes of idle large pages. Returns how many bytes that was.
  Bytes shed(Bytes wanted) noexcept;

  /// Whether the next tier has idle pages, and nothing has spilled for a while.
  [[nodiscard]] bool has_unused_spill() noexcept;

  /// Waits for queued work, and gives back those pages if there are any.
  void release_unused_spill() noexcept;

  [[nodiscard]] SpillFigures spill_figures() noexcept;

  /// Whether a pause or a resume of that tag could have anything to do here.
  [[nodiscard]] bool has_tag(Tag tag) noexcept;

  // A pause is `freeze` and `withdraw`, and a resume is `restore` and `thaw`. The other's second
  // step cancels each. One goes on at a time, and only with virtual memory.

  /// These two give the ranges that the frozen blocks fill.
  std::vector<Range> freeze(Tag tag);
  Result<std::vector<Range>, Refusal> restore(Tag tag);

  /// Returns how many bytes went back. Queued work may touch the pages unless `may_unmap`.
  Bytes withdraw(Tag tag, bool may_unmap) noexcept;
  void thaw(Tag tag) noexcept;

  [[nodiscard]] Bytes paused_bytes(Tag tag);

  /// The paused tags whose blocks have all been freed.
  [[nodiscard]] std::vector<Tag> abandoned_tags();

  /// `allocate` does this itself.
  void count_refusal(Refusal& refusal, Stream stream) noexcept;

  /// Waits for the work, on any device, that was said to use a live block.
  Status wait_for_uses();

  /// Holds the pool to `limit` as well as its budget. Fails if it cannot shrink that far. The limit
  /// is read under the pool's lock, so that racing callers leave its latest value.
  [[nodiscard]] bool set_limit(const std::atomic<Bytes>& limit) noexcept;

  /// Replaces the budget. If the pool is over it, idle pages go back, without waiting.
  void set_budget(Bytes budget) noexcept;

  /// Bracket a block's stay in a cache, during which it counts towards neither live nor its peak.
  /// The stay ends when the block is handed out again, or just after it has been freed.
  void note_cached(const Block& block) noexcept;
  void note_uncached(const Block& block) noexcept;

  /// Returns the live peak since the last call. The one in the statistics is not disturbed.
  Bytes restart_peak() noexcept;

  [[nodiscard]] Statistics statistics() noexcept;

  /// Cheaper than `statistics`: it does not stop the hot path.
  [[nodiscard]] Bytes resident() noexcept;

  /// The ranges that have pages, in no particular order.
  [[nodiscard]] std::vector<ResidentRun> resident_runs();

  Status check_invariants();

  /// Keeps the pool from calling its back end, without stopping its hot path, for as long as it
  /// lives.
  struct Stillness {
    std::unique_lock<PoolLock<>> lock;
    Bytes resident = 0;
    std::uint64_t driver_calls = 0;
  };
  [[nodiscard]] Stillness hold_pages_still();

  /// Bracket a fork; call the second in both processes. Idle pages go first, so none is inherited.
  void before_fork() noexcept;
  void after_fork() noexcept;

 private:
  class WholePoolLock;

  static constexpr std::size_t kSmallArena = 0;
  static constexpr std::size_t kLargeArena = 1;
  static constexpr std::uint64_t kAnySerial = 0;
  static constexpr unsigned kCollisionsToSeparate = 32;

  static std::size_t arena_for(Bytes size, std::size_t lane) noexcept {
    return lane * Lanes::kArenasPerLane + (size <= kLargestSmallBlock ? kSmallArena : kLargeArena);
  }

  static bool matches(const Span* block, std::uint64_t serial) noexcept {
    return block != nullptr && (serial == kAnySerial || serial == block->serial);
  }

  struct Placed {
    std::size_t arena_index = 0;
    Span* span = nullptr;
  };

  /// A request, with all that decides where it goes.
  struct Order {
    Request request;
    Stream stream;
    Purpose purpose;
  };

  [[nodiscard]] Supply& supply_for(Tier tier) const noexcept {
    return tier == Tier::fast ? *supply_ : *spill_;
  }

  Block admit(Placed placed, Stream stream) noexcept;
  void note_freed(Arena& arena, Range range, Stream stream) const noexcept;

  /// Gives `not_live` if there is no such block in that arena.
  FreeOutcome free_in(std::size_t arena_index, Address address, std::uint64_t serial,
                      Stream stream) noexcept;
  void give_back(Arena& arena, Range range) noexcept;

  /// Locks an arena, and counts it as a collision if another thread was there.
  void lock_and_count(Arena& arena) const noexcept {
    if (!arena.lock.try_lock()) [[unlikely]] {
      lock_after_collision(arena);
    }
  }
  void lock_after_collision(Arena& arena) const noexcept;

  // In pool_paging.cpp: what only a pool with `EngineOptions::paged` does.

  /// Unlocks the arena.
  void free_paged(Arena& arena, Span*& block, Stream stream) noexcept;
  void shrink(std::size_t arena_index, Span& block, Bytes size);
  bool grow_in_place(std::size_t arena_index, Span& block, Bytes size);
  std::optional<Address> relocate(std::size_t arena_index, Span& block, Bytes size);
  FreeOutcome diagnose_bad_free(Address address) noexcept;

  // In pool_growth.cpp: what happens when the hot path cannot serve.

  /// Small and large blocks peak at different times, so a lane's two arenas trade allowance in
  /// every step. This lets them, without stopping other lanes.
  Block allocate_within_lane(Request request, Stream stream) noexcept;

  /// Gives the calling thread a lane of its own, if threads keep meeting in the one that it has.
  void avoid_collisions(Request request, Stream stream) noexcept;
  Result<Block, Refusal> allocate_with_reclaim(const Order& order);
  Result<Block, Refusal> spill(const Order& order, Refusal refusal);
  Result<Block, Refusal> allocate_patiently(const Order& order);
  Result<Block, Refusal> allocate_slowly(const Order& order, const StreamView& view, bool waits);
  Result<Placed, Shortage> place(const Order& order, const StreamView& view, bool waits);
  std::optional<std::size_t> choose_lane(const Order& order, const StreamView& view);
  Result<Placed, Shortage> grow(std::size_t lane, Request request);
  std::optional<Placed> borrow(std::size_t lane, Request request);
  bool reclaim(const Refusal& refusal);

  // In pool_streams.cpp: what waits for queued work.
  FreeOutcome free_in_order(std::size_t arena_index, Address address, std::uint64_t serial,
                            Stream stream) noexcept;
  std::vector<Fence> list_fences();
  std::vector<Fence> list_fences_for_trim();
  void wait_before_trim() noexcept;
  void wait_before_the_end() noexcept;

  // In pool_pausing.cpp.
  Result<std::vector<Range>, Refusal> try_to_restore(Tag tag, Bytes size);

  // These require the whole pool to be locked.
  Span* find_live(const Block& block) noexcept;
  std::vector<Fence> gather_fences();
  bool collect_pending();
  void report_resident() noexcept;
  void report_addresses() noexcept;

  /// Covers an arena's live bytes after they have risen, and returns whether that is a new peak.
  bool note_rise(Arena& arena) noexcept;
  void add_paging(Arena& arena) const noexcept;
  Bytes release_idle(Bytes wanted, Supply::Grain grain) noexcept;
  void release_idle_spill() noexcept;
  void note_spilled(const Block& block, Stream stream) noexcept;
  [[nodiscard]] Bytes idle_bytes(Tier tier) const noexcept;
  [[nodiscard]] Bytes spilled_bytes() const noexcept;
  [[nodiscard]] std::uint64_t driver_calls() const noexcept;
  [[nodiscard]] Statistics gather_statistics() const noexcept;

  void lock() noexcept;
  void unlock() noexcept;

  EngineOptions options_;
  Arenas arenas_;
  std::unique_ptr<Supply> supply_;
  std::unique_ptr<Supply> spill_;  ///< Null unless there is a next tier.
  PageSupply* pages_;              ///< `supply_`, unless that deals in slabs.
  Lanes lanes_{arenas_, supply_->alignment(), options_.streams};

  /// Guards everything below, and the supply and the lanes.
  alignas(64) PoolLock<> mutex_;
  std::atomic<bool> is_wholly_locked_ = false;
  PendingFrees pending_;
  Bytes reported_resident_ = 0;
  std::uint64_t reported_address_changes_ = 0;
  Bytes cached_ = 0;  ///< The arenas count it as live, and their allowances are that much higher.
  Bytes earlier_peak_ = 0;
  std::uint64_t refusals_ = 0;
  Bytes spilled_peak_ = 0;
  std::chrono::steady_clock::time_point last_spill_;
};

/// Fails only if the fence can never pass: failed work is over too, and its own stream reports it.
Status wait_for(const Fence& fence);

class PoolEngine::WholePoolLock {
 public:
  explicit WholePoolLock(PoolEngine& pool) noexcept : pool_(pool) { pool_.lock(); }
  WholePoolLock(const WholePoolLock&) = delete;
  WholePoolLock& operator=(const WholePoolLock&) = delete;
  ~WholePoolLock() { pool_.unlock(); }

 private:
  PoolEngine& pool_;
};

// The hot path is here so that it can be inlined.

[[gnu::always_inline]] inline Block PoolEngine::allocate_quickly(Request request,
                                                                 Stream stream) noexcept {
  const std::size_t lane = lanes_.guess(stream);
  if (lane == Lanes::kNoLane) [[unlikely]] {
    return {};
  }
  const std::size_t arena_index = arena_for(request.size, lane);
  Arena& arena = arenas_[arena_index];
  lock_and_count(arena);
  const std::lock_guard guard(arena.lock, std::adopt_lock);
  if (arena.collisions.load(std::memory_order_relaxed) >= kCollisionsToSeparate) [[unlikely]] {
    return {};
  }
  if (options_.streams != nullptr && !arena.quick_stream.is(stream)) [[unlikely]] {
    return {};
  }
  if (request.size > arena.live_allowance - arena.live_bytes) [[unlikely]] {
    return {};
  }
  Span* span = arena.placement.place_quickly(request);
  if (span == nullptr) [[unlikely]] {
    return {};
  }
  return admit({arena_index, span}, stream);
}

inline FreeOutcome PoolEngine::deallocate(const Block& block, Stream stream) noexcept {
  const Address address = BlockAccess::address(block);
  const std::uint64_t arena_index = BlockAccess::arena(block);
  if (arena_index < arenas_.size()) [[likely]] {
    const FreeOutcome outcome = free_in(arena_index, address, BlockAccess::serial(block), stream);
    if (outcome != FreeOutcome::not_live) [[likely]] {
      return outcome;
    }
  }
  // A block names its own start, so if it is now inside another, it was freed before.
  const bool is_foreign = diagnose_bad_free(address) == FreeOutcome::foreign;
  return is_foreign ? FreeOutcome::foreign : FreeOutcome::not_live;
}

inline FreeOutcome PoolEngine::deallocate(Address address, Stream stream) noexcept {
  // A thread's own lane comes first, since the bounds of arenas can overlap.
  const std::size_t first = lanes_.lane_of_thread(stream).value_or(0) * Lanes::kArenasPerLane;
  const std::size_t count = arenas_.size();
  for (std::size_t step = first; step < first + count; ++step) {
    const std::size_t index = step < count ? step : step - count;
    if (arenas_[index].may_hold(address)) {
      const FreeOutcome outcome = free_in(index, address, kAnySerial, stream);
      if (outcome != FreeOutcome::not_live) {
        return outcome;
      }
    }
  }
  return diagnose_bad_free(address);
}

inline Block PoolEngine::admit(Placed placed, Stream stream) noexcept {
  Span& span = *placed.span;
  Arena& arena = arenas_[placed.arena_index];
  const Bytes size = span.requested();
  arena.live_bytes += size;
  if (options_.paged != nullptr && arena.paging) [[unlikely]] {
    arena.paging->prepare(span, span.range(), options_.find_requester);
  }
  if (options_.sink != nullptr) {
    options_.sink->allocated(span.address, size, stream);
  }
  return BlockAccess::make(span.address, size, span.serial, placed.arena_index);
}

inline void PoolEngine::note_freed(Arena& arena, Range range, Stream stream) const noexcept {
  arena.live_bytes -= range.size();
  if (options_.sink != nullptr) {
    options_.sink->freed(range.begin, range.size(), stream);
  }
}

[[gnu::always_inline]] inline FreeOutcome PoolEngine::free_in(std::size_t arena_index,
                                                              Address address, std::uint64_t serial,
                                                              Stream stream) noexcept {
  Arena& arena = arenas_[arena_index];
  lock_and_count(arena);
  std::unique_lock guard(arena.lock, std::adopt_lock);
  Span*& block = arena.placement.find(address);
  if (!matches(block, serial)) [[unlikely]] {
    return FreeOutcome::not_live;
  }
  if (options_.streams != nullptr) {
    if (!arena.quick_stream.is(stream) || block->has_other_uses) [[unlikely]] {
      guard.unlock();
      return free_in_order(arena_index, address, serial, stream);
    }
    arena.has_unmarked_frees = true;
  } else if (options_.paged != nullptr && arena.paging && arena.presence == Presence::active) {
    guard.release();
    free_paged(arena, block, stream);
    return FreeOutcome::freed;
  }
  const Range range = Range::sized(address, block->requested());
  const bool gives_back = arena.gives_back(*block);
  arena.placement.free(block);
  note_freed(arena, range, stream);
  guard.unlock();

  if (gives_back) [[unlikely]] {
    give_back(arena, range);
  }
  return FreeOutcome::freed;
}

}  // namespace ullage::detail
