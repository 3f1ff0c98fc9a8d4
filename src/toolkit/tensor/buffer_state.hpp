#pragma once

#include <memory>
#include <string_view>
#include <utility>

#include "core/bytes.hpp"
#include "core/fork.hpp"
#include "toolkit/tensor/storage.hpp"
#include "ullage/tensor.hpp"

namespace ullage::detail {

class BufferCache;

inline constexpr Bytes kBufferAlignment = 256;

/// A shape and a dtype whose size is known not to overflow.
struct Layout {
  /// Every dimension must be `least_dimension` or more.
  static Result<Layout> of(Shape shape, DType dtype, std::int64_t least_dimension = 1);

  Shape shape;
  DType dtype = DType::u8;
  Bytes nbytes = 0;
};

/// What a `TensorBuffer` points at. Its description outlasts its storage.
struct BufferState {
  BufferState(Layout described, std::shared_ptr<Storage> memory, std::shared_ptr<BufferCache> from)
      : layout(std::move(described)),
        pool(memory->pool()),
        block(memory->block()),
        owner(std::move(from)),
        storage_(std::move(memory)) {}

  /// Null once it has been freed.
  [[nodiscard]] std::shared_ptr<Storage> storage() const {
    const RecordsLock lock;
    return storage_;
  }

  /// Frees it. Only the first caller gets the storage.
  std::shared_ptr<Storage> take_storage() {
    const RecordsLock lock;
    return std::move(storage_);
  }

  const Layout layout;
  const Pool pool;
  const Block block;
  const std::shared_ptr<BufferCache> owner;  ///< Null if it wraps others' memory.

 private:
  std::shared_ptr<Storage> storage_;
};

struct BufferAccess {
  static TensorBuffer handle(std::shared_ptr<BufferState> state) noexcept {
    TensorBuffer buffer;
    buffer.state_ = std::move(state);
    return buffer;
  }

  /// Null for the null buffer.
  static BufferState* state(const TensorBuffer& buffer) noexcept { return buffer.state_.get(); }

  /// The error calls the buffer by its `role`.
  static Result<std::shared_ptr<Storage>> storage(const TensorBuffer& buffer,
                                                  std::string_view role = "buffer");
};

}  // namespace ullage::detail
