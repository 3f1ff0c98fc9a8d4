#include "backend/cuda_like/gpu_slabs.hpp"

#include "backend/cuda_like/gpu_context.hpp"

namespace ullage::detail::cuda_like {

SlabLimits GpuSlabs::limits() const noexcept {
  return {.alignment = kAlignment, .unit = kind_ == MemoryKind::pinned ? 64 * kKiB : 2 * kMiB};
}

Status GpuSlabs::check_room_for(Bytes size) {
  if (kind_ != MemoryKind::device || size <= gpu_.known_room()) {
    return {};
  }
  // Some drivers give more than they call free, so one allocation settles it.
  const Result<Address> trial = allocate(size);
  return trial ? free(Range::sized(*trial, size)) : trial.error();
}

Result<Address> GpuSlabs::allocate(Bytes size) {
  // Pinned and managed memory may outgrow the device.
  Status status =
      kind_ == MemoryKind::device ? gpu_.check_fits(size, check_room_) : check_room_(size);
  if (!status) {
    return status.error();
  }
  const RelaxedCapture relaxed(gpu_);
  Pointer address = 0;
  if (kind_ == MemoryKind::pinned) {
    void* pointer = nullptr;
    status = gpu_.call(api_.allocate_pinned, &pointer, size, gpu_.features.pinned_flags);
    address = address_of(pointer);
  } else if (kind_ == MemoryKind::managed) {
    status = gpu_.call(api_.allocate_managed, &address, size, kAttachGlobal);
  } else {
    status = gpu_.call(api_.allocate, &address, size);
  }
  if (!status) {
    return status.error();
  }
  return Address{address};
}

Status GpuSlabs::free(Range slab) {
  const RelaxedCapture relaxed(gpu_);
  return kind_ == MemoryKind::pinned ? gpu_.call(api_.free_pinned, to_pointer(slab.begin))
                                     : gpu_.call(api_.free, slab.begin);
}

Status GpuSlabs::allow_access_from(DeviceContext& peer) {
  const Result<const Gpu*> gpu = peer_of(gpu_, peer);
  if (!gpu) {
    return gpu.error();
  }
  // Every device can already reach pinned and managed memory.
  if (kind_ != MemoryKind::device) {
    return {};
  }
  if (Status status = gpu_.check_reachable_from(**gpu); !status) {
    return status;
  }
  const RelaxedCapture relaxed(**gpu);
  return (*gpu)->reach(gpu_);
}

}  // namespace ullage::detail::cuda_like
