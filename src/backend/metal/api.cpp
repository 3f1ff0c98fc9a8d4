#include "backend/metal/api.hpp"

#include <fmt/format.h>

#include "core/size_text.hpp"

namespace ullage::detail::metal {

Result<Owned> make_buffer(const Gpu& gpu, Bytes size, Storage storage) {
  // Metal's validation layer ends the process for a size out of range.
  if (size == 0 || size > gpu.largest_buffer) {
    return Error(ErrorCode::invalid_argument, "Metal allows no buffer of " + format_size(size));
  }
  const AutoreleasePool pool;
  const Unsigned options = static_cast<Unsigned>(storage) | kHazardsTracked;
  Owned buffer = Owned::adopt(send(gpu.device.get(), kNewBuffer, size, options));
  if (buffer.get() == nullptr) {
    return Error(ErrorCode::out_of_memory, "Metal gave no buffer of " + format_size(size));
  }
  return buffer;
}

Error gave_nil(const char* selector) {
  return {ErrorCode::system, fmt::format("Metal's {} gave nil", selector)};
}

Status outcome_of(Object commands) {
  if (send(commands, kStatus) == kStatusCompleted) {
    return {};
  }
  Object error = send(commands, kError);
  const Integer code = send(error, kCode);
  const std::string message = fmt::format("queued work failed: {} (Metal error {})",
                                          text_of(send(error, kLocalizedDescription)), code);
  switch (code) {
    case kErrorOutOfMemory:
      return Error(ErrorCode::out_of_memory, message, static_cast<int>(code));
    case kErrorDeviceRemoved:
      return Error(ErrorCode::device_lost, message, static_cast<int>(code));
    default:
      return Error(ErrorCode::system, message, static_cast<int>(code));
  }
}

}  // namespace ullage::detail::metal
