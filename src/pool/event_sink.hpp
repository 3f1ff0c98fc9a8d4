#pragma once

#include <span>

#include "core/range.hpp"
#include "pool/failure.hpp"
#include "ullage/block.hpp"

namespace ullage::detail {

/// What a pool has in its next tier.
struct SpillFigures {
  Bytes live = 0;
  Bytes pages = 0;
};

/// Hears what a pool does.
///
/// Each call is made under one of the pool's locks, so events about one address come in order, and
/// none is in progress during a fork. Calls may come from several threads at once, and must not
/// call back into the pool.
class EventSink {
 public:
  virtual void allocated(Address address, Bytes size, Stream stream) noexcept = 0;
  virtual void freed(Address address, Bytes size, Stream stream) noexcept = 0;

  /// Follows `allocated`, for a block that is in the next tier.
  virtual void spilled(Address address, SpillFigures figures, Stream stream) noexcept = 0;
  virtual void resident_changed(Bytes resident) noexcept = 0;
  virtual void live_peak_rose(Bytes peak) noexcept = 0;

  /// All the addresses that the pool now has, with or without pages.
  virtual void addresses_changed(std::span<const Range> reserved) noexcept = 0;
  virtual void refused(const Refusal& refusal, Stream stream) noexcept = 0;

 protected:
  ~EventSink() = default;
};

}  // namespace ullage::detail
