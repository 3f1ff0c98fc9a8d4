#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <vector>

#include "backend/backend.hpp"
#include "pool/arena.hpp"
#include "pool/block_access.hpp"
#include "pool/event_sink.hpp"
#include "pool/failure.hpp"
#include "pool/page_supply.hpp"
#include "ullage/result.hpp"

namespace ullage::detail {

struct EngineOptions {
  Bytes budget = kUnlimited;

  /// Must outlive the pool.
  EventSink* sink = nullptr;

  /// Frees blocks, if it can, so that a request of this size may fit. Runs with no lock held.
  std::function<bool(std::size_t)> reclaim{};

  /// Told the resident size after it has grown. Runs with no lock held.
  std::function<void(Bytes)> grew{};
};

/// The pool itself, on any back end. Thread-safe.
///
/// The hot path locks one arena. Everything else locks the whole pool: first `mutex_`, where
/// waiters can sleep, then each arena in order.
class PoolEngine {
 public:
  /// Larger blocks have their own arena, so that small, long-lived ones do not pin their pages.
  static constexpr Bytes kLargestSmallBlock = kMiB;

  /// `backend` must outlive the pool.
  explicit PoolEngine(Backend& backend, EngineOptions options = {});
  PoolEngine(const PoolEngine&) = delete;
  PoolEngine& operator=(const PoolEngine&) = delete;
  ~PoolEngine();

  /// The hot path alone: no driver call, system call or heap allocation. Gives the empty block if
  /// the request needs more than that.
  Block allocate_quickly(Request request, Stream stream) noexcept;

  Result<Block, Refusal> allocate(Request request, Stream stream = {});

  FreeOutcome deallocate(const Block& block, Stream stream = {}) noexcept;
  FreeOutcome deallocate(Address address, Stream stream = {}) noexcept;

  /// Gives back every idle page, small ones too. Returns how many bytes that was.
  Bytes trim() noexcept;

  /// Gives back about `wanted` bytes of idle large pages. Returns how many bytes that was.
  Bytes shed(Bytes wanted) noexcept;

  [[nodiscard]] Statistics statistics() noexcept;
  [[nodiscard]] const Capabilities& capabilities() const noexcept { return pages_.capabilities(); }

  /// The ranges that have pages, in no particular order.
  [[nodiscard]] std::vector<Range> resident_ranges();

  Status check_invariants();

  /// Keeps the pool from calling its back end, without stopping its hot path, for as long as it
  /// lives.
  struct Stillness {
    std::unique_lock<std::mutex> lock;
    Bytes resident = 0;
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

  static std::size_t arena_for(Bytes size) noexcept {
    return size <= kLargestSmallBlock ? kSmallArena : kLargeArena;
  }

  Block admit(std::size_t arena_index, const Span& span, Stream stream) noexcept;
  bool free_in(Arena& arena, Address address, std::uint64_t serial, Stream stream) noexcept;

  Result<Block, Refusal> allocate_slowly(Request request, Stream stream);
  Result<const Span*, Shortage> place(Arena& arena, Request request) noexcept;
  bool reclaim(const Refusal& refusal);
  void count_refusal(Refusal& refusal, Stream stream) noexcept;
  void give_back(Arena& arena, Range range) noexcept;
  FreeOutcome diagnose_bad_free(Address address) noexcept;

  // These require the whole pool to be locked.
  void report_resident() noexcept;
  Bytes release_idle(Bytes wanted, Bytes page) noexcept;
  [[nodiscard]] Statistics gather_statistics() const noexcept;

  void lock() noexcept;
  void unlock() noexcept;

  EngineOptions options_;
  Arenas arenas_;

  /// Guards everything below.
  alignas(64) std::mutex mutex_;
  PageSupply pages_;
  Bytes reported_resident_ = 0;
  std::uint64_t refusals_ = 0;
};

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

inline Block PoolEngine::allocate_quickly(Request request, Stream stream) noexcept {
  const std::size_t arena_index = arena_for(request.size);
  Arena& arena = *arenas_[arena_index];
  const std::lock_guard guard(arena.lock);
  if (request.size > arena.live_allowance - arena.live_bytes) [[unlikely]] {
    return {};
  }
  const Span* span = arena.placement.place_quickly(request);
  if (span == nullptr) [[unlikely]] {
    return {};
  }
  return admit(arena_index, *span, stream);
}

inline FreeOutcome PoolEngine::deallocate(const Block& block, Stream stream) noexcept {
  const Address address = BlockAccess::address(block);
  const std::uint64_t arena_index = BlockAccess::arena(block);
  if (arena_index < arenas_.size() &&
      free_in(*arenas_[arena_index], address, BlockAccess::serial(block), stream)) [[likely]] {
    return FreeOutcome::freed;
  }
  // A block names its own start, so if it is now inside another, it was freed before.
  const bool is_foreign = diagnose_bad_free(address) == FreeOutcome::foreign;
  return is_foreign ? FreeOutcome::foreign : FreeOutcome::not_live;
}

inline FreeOutcome PoolEngine::deallocate(Address address, Stream stream) noexcept {
  for (const auto& arena : arenas_) {
    if (arena->may_hold(address) && free_in(*arena, address, kAnySerial, stream)) {
      return FreeOutcome::freed;
    }
  }
  return diagnose_bad_free(address);
}

inline Block PoolEngine::admit(std::size_t arena_index, const Span& span, Stream stream) noexcept {
  const Bytes size = span.requested();
  arenas_[arena_index]->live_bytes += size;
  if (options_.sink != nullptr) {
    options_.sink->allocated(span.address, size, stream);
  }
  return BlockAccess::make(span.address, size, span.serial, arena_index);
}

inline bool PoolEngine::free_in(Arena& arena, Address address, std::uint64_t serial,
                                Stream stream) noexcept {
  std::unique_lock guard(arena.lock);
  Span*& block = arena.placement.find(address);
  if (block == nullptr || (serial != kAnySerial && serial != block->serial)) [[unlikely]] {
    return false;
  }
  const Range range = Range::sized(address, block->requested());
  const bool gives_back = arena.gives_back(*block);
  arena.placement.free(block);
  arena.live_bytes -= range.size();
  if (options_.sink != nullptr) {
    options_.sink->freed(address, range.size(), stream);
  }
  guard.unlock();

  if (gives_back) [[unlikely]] {
    give_back(arena, range);
  }
  return true;
}

}  // namespace ullage::detail
