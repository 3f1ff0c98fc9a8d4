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

}  // namespace ullage::detail
