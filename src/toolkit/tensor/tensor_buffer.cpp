#include <algorithm>
#include <bit>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "api/handle_access.hpp"
#include "toolkit/tensor/buffer_state.hpp"

namespace ullage {

using detail::BufferAccess;
using detail::HandleAccess;
using detail::Layout;
using detail::Storage;

namespace {

const Layout& layout_of_null = *new Layout{.shape = {0}};

const Layout& layout_of(const TensorBuffer& buffer) noexcept {
  const detail::BufferState* state = BufferAccess::state(buffer);
  return state != nullptr ? state->layout : layout_of_null;
}

/// The owner may reuse its memory at once, so our copies must have finished.
Storage::Release release_to(std::shared_ptr<void> owner) {
  return [kept = std::move(owner)](const Storage& storage) {
    if (!storage.last_copy()) {
      return;
    }
    try {
      if (const auto open = HandleAccess::state(storage.pool().device()).open()) {
        (*open)->streams.after_captures(
            [kept, copied = *storage.last_copy()] { static_cast<void>(copied.wait()); });
      }
    } catch (const std::bad_alloc&) {
      static_cast<void>(storage.last_copy()->wait());
    }
  };
}

Result<std::shared_ptr<void>> lend_to(const TensorBuffer& buffer, std::optional<Stream> stream) {
  const Result<std::shared_ptr<Storage>> storage = BufferAccess::storage(buffer);
  const Status status = storage ? (*storage)->lend(stream) : storage.error();
  if (!status) {
    return status.error();
  }
  return std::shared_ptr<void>(*storage);
}

}  // namespace

Result<Layout> Layout::of(Shape shape, DType dtype, std::int64_t least_dimension) {
  const auto bad_shape = [&](std::string_view problem) {
    return Error(ErrorCode::invalid_argument,
                 fmt::format("the shape [{}] {}", fmt::join(shape, ", "), problem));
  };
  detail::Bytes nbytes = element_size(dtype);
  if (nbytes == 0) {
    return Error(ErrorCode::invalid_argument, "that is no dtype that this libullage knows");
  }
  for (const std::int64_t dimension : shape) {
    if (dimension < least_dimension) {
      return bad_shape(fmt::format("has a dimension below {}", least_dimension));
    }
    if (__builtin_mul_overflow(nbytes, dimension, &nbytes) || nbytes > detail::kMaxSize) {
      return bad_shape("overflows: a buffer is under 2^63 bytes");
    }
  }
  return Layout{std::move(shape), dtype, nbytes};
}

Result<std::shared_ptr<Storage>> BufferAccess::storage(const TensorBuffer& buffer,
                                                       std::string_view role) {
  if (!buffer.state_) {
    return Error(ErrorCode::invalid_argument, fmt::format("the {} is null", role));
  }
  if (std::shared_ptr<Storage> storage = buffer.state_->storage()) {
    return storage;
  }
  return Error(ErrorCode::invalid_argument, fmt::format("the {} has been freed", role));
}

Result<TensorBuffer> TensorBuffer::wrap(Device device, void* data, Shape shape, DType dtype,
                                        std::shared_ptr<void> owner) {
  Result<Layout> layout = Layout::of(std::move(shape), dtype, /*least_dimension=*/0);
  const Result<Pool> pool = layout ? Pool::of_process(device.info().name) : layout.error();
  if (!pool) {
    return pool.error();
  }
  if (!HandleAccess::state(device).driver().has_addresses()) {
    return Error(ErrorCode::invalid_argument, device.info().name + " has no addresses to wrap");
  }
  if (data == nullptr && layout->nbytes != 0) {
    return Error(ErrorCode::invalid_argument, "the memory to wrap is null");
  }
  const Block block =
      detail::BlockAccess::borrow(detail::Range::sized(detail::address_of(data), layout->nbytes));
  auto storage = std::make_shared<Storage>(*pool, block, release_to(std::move(owner)));
  return BufferAccess::handle(
      std::make_shared<detail::BufferState>(std::move(*layout), std::move(storage), nullptr));
}

std::uint64_t TensorBuffer::ptr() const noexcept {
  return state_ ? detail::BlockAccess::address(state_->block) : 0;
}

void* TensorBuffer::data() const noexcept {
  return state_ ? state_->block.data() : nullptr;
}

Result<void*> TensorBuffer::native_handle() const {
  const Result<std::shared_ptr<Storage>> storage = BufferAccess::storage(*this);
  if (!storage) {
    return storage.error();
  }
  return state_->owner ? state_->pool.native_handle(state_->block) : data();
}

Result<std::uint64_t> TensorBuffer::native_offset() const {
  const Result<std::shared_ptr<Storage>> storage = BufferAccess::storage(*this);
  if (!storage) {
    return storage.error();
  }
  return state_->owner ? state_->pool.native_offset(state_->block) : 0;
}

std::size_t TensorBuffer::size() const noexcept {
  return state_ ? state_->block.size() : 0;
}

std::size_t TensorBuffer::nbytes() const noexcept {
  return layout_of(*this).nbytes;
}

std::size_t TensorBuffer::alignment() const noexcept {
  return std::size_t{1} << std::countr_zero(ptr() | detail::kBufferAlignment);
}

MemoryType TensorBuffer::memory_type() const noexcept {
  if (!state_ || HandleAccess::state(state_->pool.device()).is_host()) {
    return MemoryType::system_ram;
  }
  const MemoryKind kind = HandleAccess::state(state_->pool).options().kind;
  if (kind == MemoryKind::pinned) {
    return MemoryType::pinned_memory;
  }
  return kind == MemoryKind::managed ? MemoryType::unified_memory : MemoryType::device_memory;
}

const Shape& TensorBuffer::shape() const noexcept {
  return layout_of(*this).shape;
}

DType TensorBuffer::dtype() const noexcept {
  return layout_of(*this).dtype;
}

Device TensorBuffer::device() const {
  return state_ ? state_->pool.device() : Device::open("host").value();
}

bool TensorBuffer::is_live() const noexcept {
  return state_ && state_->storage();
}

Status TensorBuffer::synchronize() const {
  const Result<std::shared_ptr<Storage>> storage = BufferAccess::storage(*this);
  return storage ? (*storage)->synchronize() : storage.error();
}

Result<std::shared_ptr<void>> TensorBuffer::lend(Stream stream) const {
  return lend_to(*this, stream);
}

Result<std::shared_ptr<void>> TensorBuffer::lend_to_any_stream() const {
  return lend_to(*this, std::nullopt);
}

}  // namespace ullage
