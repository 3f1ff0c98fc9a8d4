#pragma once

#include "core/range.hpp"
#include "ullage/result.hpp"

namespace ullage::detail {

/// What a device's memory is like. Sizes are powers of two.
struct Capabilities {
  Bytes alignment = 0;   ///< Of every block; at least 64.
  Bytes small_page = 0;  ///< The least that can be committed or decommitted.
  Bytes large_page = 0;  ///< The unit that is fastest to use, and the one that moves.

  /// Whether giving up an idle page costs little. If not, the pool waits until it has no room.
  bool recycling_is_cheap = false;
};

enum class MoveOutcome {
  moved,
  refused,           ///< Nothing changed.
  destination_lost,  ///< Refused, and the destination is no longer ours: never touch it again.
};

/// A device's memory primitives, with no policy. Addresses and pages are separate things:
/// `reserve` and `release` deal in the first, `commit`, `decommit` and `move` in the second.
///
/// Ranges are whole small pages, and need not match those of earlier calls. A failed call changes
/// nothing. The caller makes one call at a time.
class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  [[nodiscard]] virtual Capabilities capabilities() const noexcept = 0;

  /// How much more address space the whole process may take, or `kUnlimited`.
  [[nodiscard]] virtual Bytes address_room() const = 0;

  /// How much more the whole process may commit before a limit of its own refuses everyone in it,
  /// or `kUnlimited`.
  [[nodiscard]] virtual Bytes commit_room() const { return kUnlimited; }

  /// Takes addresses with no pages behind them. The size and the result are whole large pages.
  virtual Result<Address> reserve(Bytes size) = 0;

  /// Gives back reserved addresses that have no pages.
  virtual Status release(Range range) = 0;

  /// Puts pages, with unspecified contents, behind reserved addresses that have none.
  virtual Status commit(Range range) = 0;

  /// Gives back pages that nothing is using, and keeps their addresses.
  virtual Status decommit(Range range) = 0;

  /// Does `decommit(from)` and a `commit` of the same size at `to`, by moving the pages.
  /// Both ranges are whole large pages.
  virtual MoveOutcome move(Range from, Address to) = 0;
};

}  // namespace ullage::detail
