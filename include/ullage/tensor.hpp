#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "ullage/block.hpp"
#include "ullage/device.hpp"
#include "ullage/export.h"
#include "ullage/result.hpp"

namespace ullage {

namespace detail {
struct BufferState;
struct BufferAccess;
}  // namespace detail

enum class DType { f64, i64, f32, i32, u32, f16, bf16, i8, u8, boolean };

/// Bytes per element, or 0 for a value that is no dtype.
constexpr std::size_t element_size(DType dtype) noexcept {
  switch (dtype) {
    case DType::f64:
    case DType::i64:
      return 8;
    case DType::f32:
    case DType::i32:
    case DType::u32:
      return 4;
    case DType::f16:
    case DType::bf16:
      return 2;
    case DType::i8:
    case DType::u8:
    case DType::boolean:
      return 1;
  }
  return 0;
}

enum class MemoryType { system_ram, device_memory, unified_memory, pinned_memory };

/// Row-major. No dimensions means one element.
using Shape = std::vector<std::int64_t>;

/// A shared handle to a typed buffer. Its memory is freed when the last handle goes, or earlier by
/// its allocator's `deallocate`. It may outlive the allocator. Every call is thread-safe.
///
/// Call `lend` before queuing work of your own on it, or `synchronize` before the host touches it.
/// It cannot be copied or lent while a graph is being captured.
class ULLAGE_API TensorBuffer {
 public:
  /// The null buffer, which is on the host and has no bytes.
  TensorBuffer() = default;

  /// Views memory that `owner` keeps alive, on a device that has addresses.
  static Result<TensorBuffer> wrap(Device device, void* data, Shape shape, DType dtype,
                                   std::shared_ptr<void> owner);

  /// Its address. A device with none numbers its bytes instead, and there `data` is null.
  [[nodiscard]] std::uint64_t ptr() const noexcept;
  [[nodiscard]] void* data() const noexcept;

  /// What a kernel takes. See `Pool::native_handle`.
  [[nodiscard]] Result<void*> native_handle() const;
  [[nodiscard]] Result<std::uint64_t> native_offset() const;

  /// The bytes that it holds, which may be more than the `nbytes` that its shape covers.
  [[nodiscard]] std::size_t size() const noexcept;
  [[nodiscard]] std::size_t nbytes() const noexcept;
  [[nodiscard]] std::size_t alignment() const noexcept;
  [[nodiscard]] MemoryType memory_type() const noexcept;
  [[nodiscard]] const Shape& shape() const noexcept;
  [[nodiscard]] DType dtype() const noexcept;
  [[nodiscard]] Device device() const;

  /// False once it has been deallocated, and for the null buffer.
  [[nodiscard]] bool is_live() const noexcept;

  /// Waits for the fills and copies that were queued on it.
  Status synchronize() const;

  /// Makes its contents ready for later work on `stream`, and keeps its memory, even past
  /// `deallocate`, until the result goes. Later copies wait for your work only if `stream` is the
  /// default one. After any other, the memory is reused only after a wait for the device.
  [[nodiscard]] Result<std::shared_ptr<void>> lend(Stream stream = {}) const;

  /// Lends it to a user that will order streams of its own after the default one.
  [[nodiscard]] Result<std::shared_ptr<void>> lend_to_any_stream() const;

 private:
  friend struct detail::BufferAccess;

  std::shared_ptr<detail::BufferState> state_;
};

// Copies are queued on `stream`, after the buffers' earlier ones, and may return before they
// finish: until then, keep the host memory alive and leave it alone. They copy the source's
// `nbytes`, and refuse a shorter destination, a freed buffer or an overlap.

ULLAGE_API Status copy_host_to_device_async(std::span<const std::byte> host_data,
                                            const TensorBuffer& device_buffer, Stream stream = {});
ULLAGE_API Status copy_device_to_host_async(const TensorBuffer& device_buffer,
                                            std::span<std::byte> host_data, Stream stream = {});

/// `stream` is the destination's, unless that is the host.
ULLAGE_API Status copy_device_to_device(const TensorBuffer& src_buffer,
                                        const TensorBuffer& dst_buffer, Stream stream = {});

/// Gives the buffer itself if it is on the host, else a finished copy there.
ULLAGE_API Result<TensorBuffer> ensure_cpu_result(const TensorBuffer& buffer);

}  // namespace ullage
