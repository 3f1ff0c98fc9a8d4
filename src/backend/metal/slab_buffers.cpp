#include "backend/metal/slab_buffers.hpp"

#include <iterator>

#include "backend/stored_slabs.hpp"

namespace ullage::detail::metal {

Result<Address> SlabBuffers::add_slab(Bytes size) {
  const AutoreleasePool pool;
  Result<Owned> buffer = make_buffer(gpu_, size, storage_);
  if (const Status status = buffer ? make_resident(*buffer) : buffer.error(); !status) {
    return status.error();
  }
  const Address address = storage_ == Storage::shared ? address_of(send(buffer->get(), kContents))
                                                      : take_opaque_addresses(size);
  if (address == 0 || address % kBlockAlignment != 0) {
    return Error(ErrorCode::system, "Metal gave a buffer whose contents are null or misaligned");
  }
  const std::lock_guard guard(mutex_);
  slabs_[address] = {std::move(*buffer), address + size};
  return address;
}

void SlabBuffers::remove_slab(Range range) noexcept {
  std::unique_lock guard(mutex_);
  const auto released = slabs_.extract(range.begin);
  guard.unlock();
}

std::optional<BufferPlace> SlabBuffers::find(Range range) {
  const std::lock_guard guard(mutex_);
  const auto after = slabs_.upper_bound(range.begin);
  if (after == slabs_.begin() || std::prev(after)->second.end < range.end) {
    return std::nullopt;
  }
  const auto& [begin, slab] = *std::prev(after);
  return BufferPlace{slab.buffer.get(), range.begin - begin};
}

/// A buffer may take no memory until its first use. This is that use, while the pool can still make
/// room.
Status SlabBuffers::make_resident(const Owned& buffer) {
  const std::lock_guard guard(service_mutex_);
  return service_->run(touching(buffer));
}

}  // namespace ullage::detail::metal
