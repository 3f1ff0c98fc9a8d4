#include "backend/opencl/buffers.hpp"

#include <iterator>

#include "backend/stored_slabs.hpp"
#include "core/size_text.hpp"

namespace ullage::detail::opencl {

Result<Address> Buffers::add_slab(Bytes size) {
  const std::lock_guard growing(growth_mutex_);
  // Some drivers go past the device's size, until the system kills the process.
  if (size > target_.total - held_) {
    return Error(ErrorCode::out_of_memory, "the device has only " + format_size(target_.total));
  }
  const Result<Buffer> buffer = create_slab(size);
  if (!buffer) {
    return buffer.error();
  }
  held_ += size;
  const Address address = take_opaque_addresses(size);
  const std::lock_guard guard(mutex_);
  slabs_[address] = *buffer;
  return address;
}

void Buffers::remove_slab(Range range) noexcept {
  const std::scoped_lock guard(growth_mutex_, mutex_);
  drop_sub_buffers(range);
  api_.clReleaseMemObject.call(slabs_.extract(range.begin).mapped());
  held_ -= range.size();
}

Result<Buffer> Buffers::of_block(Range block) {
  const std::lock_guard guard(mutex_);
  const auto known = sub_buffers_.find(block.begin);
  if (known != sub_buffers_.end() && known->second.end == block.end) {
    return known->second.buffer;
  }
  // Overlapping sub-buffers are of freed blocks. The driver keeps each until its work is done.
  drop_sub_buffers(block);

  const auto& [start, slab] = *std::prev(slabs_.upper_bound(block.begin));
  const BufferRegion region{block.begin - start, block.size()};
  Result<Buffer> buffer = make(api_.clCreateSubBuffer, slab, kReadWrite, kSubBufferRegion, &region);
  if (buffer) {
    sub_buffers_[block.begin] = {*buffer, block.end};
  }
  return buffer;
}

Result<Buffer> Buffers::create_slab(Bytes size) {
  // PoCL aborts when a lazy allocation fails, but fails cleanly when asked for host memory.
  const Flags flags = kReadWrite | (target_.is_processor ? kInHostMemory : 0);
  Result<Buffer> buffer = make(api_.clCreateBuffer, target_.context, flags, size, nullptr);
  if (!buffer) {
    return buffer;
  }
  // Creating a buffer may take no memory. This takes it now, while the pool can still make room.
  EventHandle migration = nullptr;
  Status status = call(api_.clEnqueueMigrateMemObjects, target_.service_queue, 1U, &*buffer,
                       kContentUndefined, 0U, nullptr, &migration);
  if (status) {
    status = check(api_.clEnqueueMigrateMemObjects.name, wait_for_command(api_, migration));
    api_.clReleaseEvent.call(migration);
  }
  if (!status) {
    api_.clReleaseMemObject.call(*buffer);
    return status.error();
  }
  return buffer;
}

void Buffers::drop_sub_buffers(Range range) noexcept {
  auto entry = sub_buffers_.lower_bound(range.begin);
  if (entry != sub_buffers_.begin() && std::prev(entry)->second.end > range.begin) {
    --entry;
  }
  while (entry != sub_buffers_.end() && entry->first < range.end) {
    api_.clReleaseMemObject.call(entry->second.buffer);
    entry = sub_buffers_.erase(entry);
  }
}

Result<Address> PinnedBuffers::add_slab(Bytes size) {
  const Bytes padded = size + target_.alignment;
  const Result<Buffer> buffer =
      make(api_.clCreateBuffer, target_.context, kReadWrite | kInHostMemory, padded, nullptr);
  if (!buffer) {
    return buffer.error();
  }
  constexpr Boolean kBlocking = 1;
  const Result<void*> mapping = make(api_.clEnqueueMapBuffer, target_.service_queue, *buffer,
                                     kBlocking, kMapReadWrite, 0U, padded, 0U, nullptr, nullptr);
  if (!mapping) {
    api_.clReleaseMemObject.call(*buffer);
    return mapping.error();
  }
  const Address address = round_up(address_of(*mapping), target_.alignment);
  const std::lock_guard guard(mutex_);
  slabs_[address] = {*buffer, *mapping, address + size};
  return address;
}

void PinnedBuffers::remove_slab(Range range) noexcept {
  std::unique_lock guard(mutex_);
  const Slab slab = slabs_.extract(range.begin).mapped();
  guard.unlock();
  api_.clEnqueueUnmapMemObject.call(target_.service_queue, slab.buffer, slab.mapping, 0, nullptr,
                                    nullptr);
  api_.clFinish.call(target_.service_queue);
  api_.clReleaseMemObject.call(slab.buffer);
}

bool PinnedBuffers::contains(Address address) {
  const std::lock_guard guard(mutex_);
  const auto after = slabs_.upper_bound(address);
  return after != slabs_.begin() && address < std::prev(after)->second.end;
}

}  // namespace ullage::detail::opencl
