#pragma once

#include "core/range.hpp"
#include "pool/failure.hpp"
#include "ullage/block.hpp"

namespace ullage::detail {

/// Hears what a pool does.
///
/// Each call is made under one of the pool's locks, so events about one address come in order, and
/// none is in progress during a fork. Calls may come from several threads at once, and must not
/// call back into the pool.
class EventSink {
 public:
  virtual void allocated(Address address, Bytes size, Stream stream) noexcept = 0;
  virtual void freed(Address address, Bytes size, Stream stream) noexcept = 0;
  virtual void resident_changed(Bytes resident) noexcept = 0;
  virtual void refused(const Refusal& refusal, Stream stream) noexcept = 0;

 protected:
  ~EventSink() = default;
};

}  // namespace ullage::detail
