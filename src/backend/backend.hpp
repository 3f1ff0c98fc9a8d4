#pragma once

#include <functional>

#include "core/range.hpp"
#include "ullage/pool.hpp"
#include "ullage/result.hpp"

namespace ullage::detail {

class DeviceContext;

/// Asked before more memory is taken. It fails if the driver would grant what the machine cannot.
using RoomCheck = std::function<Status(Bytes size)>;

inline Status has_any_room(Bytes /*size*/) {
  return {};
}

/// Where one pool's memory comes from: a `Backend` or a `SlabBackend`.
///
/// A failed call changes nothing. Its code is `out_of_memory` only if less use of memory could cure
/// it. The caller makes one call at a time.
class MemorySource {
 public:
  MemorySource() = default;
  MemorySource(const MemorySource&) = delete;
  MemorySource& operator=(const MemorySource&) = delete;
  virtual ~MemorySource() = default;

  /// Fails if the device could not give `size` more bytes now. It keeps nothing, and may pass what
  /// the device then refuses.
  virtual Status check_room_for(Bytes /*size*/) { return {}; }

  virtual Status allow_access_from(DeviceContext& /*peer*/) {
    return Error(ErrorCode::unavailable, "this back end has no peer access");
  }

  virtual Result<SharedMemory> share(Range /*block*/) {
    return Error(ErrorCode::invalid_argument, "the pool's kind is not 'shareable'");
  }
};

/// What a device's memory is like. Sizes are powers of two.
struct Capabilities {
  Bytes alignment = 0;   ///< Of every block; at least 64.
  Bytes small_page = 0;  ///< The least that can be committed or decommitted.
  Bytes large_page = 0;  ///< The unit that is fastest to use, and the one that moves.

  /// Whether giving up an idle page costs little. If not, the pool waits until it has no room.
  bool recycling_is_cheap = false;

  /// Whether `move` works. If not, `commit` reuses what `decommit` has just freed.
  bool moves_pages = true;

  /// Whether part of a large page can be decommitted. If not, pages come in every size between.
  bool splits_large_pages = true;
};

enum class MoveOutcome {
  moved,
  refused,           ///< Nothing changed.
  destination_lost,  ///< Refused, and the destination is no longer ours: never touch it again.
};

/// The primitives of virtual memory, with no policy. Addresses and pages are separate things:
/// `reserve` and `release` deal in addresses, and `commit`, `decommit` and `move` in pages.
///
/// Ranges are whole small pages, and need not match those of earlier calls.
class Backend : public MemorySource {
 public:
  [[nodiscard]] virtual Capabilities capabilities() const noexcept = 0;

  /// About the most that a pool could hold, where that decides the size of its pages.
  [[nodiscard]] virtual Bytes capacity() const { return kUnlimited; }

  /// How much more address space the whole process may take, or `kUnlimited`.
  [[nodiscard]] virtual Bytes address_room() const = 0;

  /// Whether idle pages count against a hard limit that also refuses the rest of the process.
  [[nodiscard]] virtual bool has_shared_limit() const noexcept { return false; }

  /// Takes addresses with no pages behind them. The size and the result are whole large pages.
  virtual Result<Address> reserve(Bytes size) = 0;

  /// Gives back reserved addresses that have no pages. It may refuse a part of a reservation.
  virtual Status release(Range range) = 0;

  /// Puts pages, with unspecified contents, behind reserved addresses that have none.
  virtual Status commit(Range range) = 0;

  /// Commits in pages of about that size, where it makes a difference: see `separable`.
  virtual Status commit_in_pages(Range range, Bytes /*page*/) { return commit(range); }

  /// The largest part of `range` that can be decommitted alone. It falls short only where a large
  /// page was committed whole, and the driver cannot split it.
  [[nodiscard]] virtual Range separable(Range range) const noexcept { return range; }

  /// Gives back separable pages that nothing is using, and keeps their addresses.
  virtual Status decommit(Range range) = 0;

  /// Makes reading addresses that have no pages a crash, or harmless again, where it was harmless.
  virtual void set_trap(Range /*range*/, bool /*is_set*/) noexcept {}

  /// Ends a run of calls. Until then, decommitted pages may be kept for the next commit.
  virtual void drop_spares() noexcept {}

  /// Does `decommit(from)` and a `commit` of the same size at `to`, by moving the pages.
  /// Both ranges are whole large pages.
  virtual MoveOutcome move(Range /*from*/, Address /*to*/) { return MoveOutcome::refused; }
};

struct SlabLimits {
  Bytes alignment = 0;  ///< Of every block; a power of two of at least 64.
  Bytes unit = 0;       ///< The driver rounds a slab's size up to this power of two.
  Bytes largest = kMaxSize;
};

/// The primitives of memory that comes and goes only as whole allocations, with no policy.
class SlabBackend : public MemorySource {
 public:
  [[nodiscard]] virtual SlabLimits limits() const noexcept = 0;

  /// Takes a whole number of units, and makes sure that the memory is really there.
  virtual Result<Address> allocate(Bytes size) = 0;

  /// Gives back exactly one slab, which no queued work touches.
  virtual Status free(Range slab) = 0;
};

}  // namespace ullage::detail
