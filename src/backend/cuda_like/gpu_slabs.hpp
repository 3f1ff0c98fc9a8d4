#pragma once

#include "backend/cuda_like/gpu.hpp"
#include "backend/slab_backend.hpp"

namespace ullage::detail::cuda_like {

/// Plain driver allocations of device, pinned or managed memory.
class GpuSlabs final : public SlabBackend {
 public:
  GpuSlabs(const Gpu& gpu, MemoryKind kind, RoomCheck check_room) noexcept
      : gpu_(gpu), api_(gpu.api), kind_(kind), check_room_(std::move(check_room)) {}

  [[nodiscard]] SlabLimits limits() const noexcept override;
  Status check_room_for(Bytes size) override;
  Result<Address> allocate(Bytes size) override;
  Status free(Range slab) override;
  Status allow_access_from(DeviceContext& peer) override;

 private:
  const Gpu& gpu_;
  const Api& api_;
  MemoryKind kind_;
  RoomCheck check_room_;
};

}  // namespace ullage::detail::cuda_like
