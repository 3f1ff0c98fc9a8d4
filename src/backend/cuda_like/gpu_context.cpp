#include "backend/cuda_like/gpu_context.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "backend/backend.hpp"
#include "backend/cuda_like/gpu.hpp"
#include "backend/cuda_like/gpu_pages.hpp"

namespace ullage::detail::cuda_like {
namespace {

const Gpu* find_peer(const Gpu& gpu, const DeviceContext& context) noexcept {
  const auto* other = dynamic_cast<const GpuContext*>(&context);
  return other != nullptr && &other->gpu().api == &gpu.api ? &other->gpu() : nullptr;
}

/// Whether the probe failed for a reason that will hold next time.
bool is_conclusive(const Status& probe) noexcept {
  return !probe && probe.error().code() != ErrorCode::device_lost &&
         probe.error().code() != ErrorCode::out_of_memory;
}

/// Plain driver allocations of device, pinned or managed memory.
class GpuSlabs final : public SlabBackend {
 public:
  GpuSlabs(const Gpu& gpu, MemoryKind kind, RoomCheck check_room) noexcept
      : gpu_(gpu), api_(gpu.api), kind_(kind), check_room_(std::move(check_room)) {}

  [[nodiscard]] SlabLimits limits() const noexcept override {
    return {.alignment = kAlignment, .unit = kind_ == MemoryKind::pinned ? 64 * kKiB : 2 * kMiB};
  }

  Status check_room_for(Bytes size) override {
    if (kind_ != MemoryKind::device || size <= gpu_.known_room()) {
      return {};
    }
    // Some drivers give more than they call free, so one allocation settles it.
    const Result<Address> trial = allocate(size);
    return trial ? free(Range::sized(*trial, size)) : trial.error();
  }

  Result<Address> allocate(Bytes size) override {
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
    return result_of(status, Address{address});
  }

  Status free(Range slab) override {
    const RelaxedCapture relaxed(gpu_);
    return kind_ == MemoryKind::pinned ? gpu_.call(api_.free_pinned, to_pointer(slab.begin))
                                       : gpu_.call(api_.free, slab.begin);
  }

  Status allow_access_from(DeviceContext& peer) override {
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
    const Status status = (*gpu)->reach(gpu_);
    return status || status.error().driver_code() == kPeerAccessAlreadyEnabled ? Status() : status;
  }

 private:
  const Gpu& gpu_;
  const Api& api_;
  MemoryKind kind_;
  RoomCheck check_room_;
};

}  // namespace

Result<Memory> GpuContext::open_memory(const MemoryRequest& request) {
  if (request.kind == MemoryKind::shareable) {
    // The probe finds whether pages may ask for RDMA. Any failure of its own would recur here.
    static_cast<void>(has_virtual_memory());
    return open_shareable(request.check_room);
  }
  if (request.kind == MemoryKind::managed && !gpu().features.has_managed_memory) {
    return Error(ErrorCode::unavailable, "the device has no managed memory");
  }
  if (request.kind == MemoryKind::device && request.virtual_memory) {
    const Result<bool> works = has_virtual_memory();
    if (!works) {
      return works.error();
    }
    if (*works) {
      return open_pages(request);
    }
  }
  return Memory(std::make_unique<GpuSlabs>(gpu(), request.kind, request.check_room));
}

Result<SpillMemory> GpuContext::open_spill(const RoomCheck& check_room) {
  if (std::optional<Mapper> mapper = find_host_pages()) {
    return SpillMemory{
        std::make_unique<GpuPages>(std::move(*mapper), gpu().features.total, check_room),
        "the host's memory"};
  }
  if (!gpu().features.has_managed_memory) {
    return Error(ErrorCode::unavailable,
                 "its driver can neither map the host's memory nor make managed memory");
  }
  return SpillMemory{std::make_unique<GpuSlabs>(gpu(), MemoryKind::managed, check_room),
                     "managed memory"};
}

Status GpuContext::upload(std::span<const std::byte> from, Place to, Stream stream) {
  return gpu().call(gpu().api.upload, to.address(), from.data(), from.size(), stream.handle);
}

Status GpuContext::download(Place from, std::span<std::byte> to, Stream stream) {
  return gpu().call(gpu().api.download, to.data(), from.address(), to.size(), stream.handle);
}

Status GpuContext::fill(Place place, Bytes size, std::byte value, Stream stream) {
  const auto byte = std::to_integer<unsigned char>(value);
  return gpu().call(gpu().api.fill, place.address(), byte, size, stream.handle);
}

bool GpuContext::can_copy_from(const DeviceContext& source, Place from) const noexcept {
  return &source == this || (find_peer(gpu(), source) != nullptr && can_read_peers(from.address()));
}

Status GpuContext::copy(DeviceContext& source, Place from, Place to, Bytes size, Stream stream) {
  if (&source == this) {
    return gpu().call(gpu().api.copy, to.address(), from.address(), size, stream.handle);
  }
  const Gpu& peer = static_cast<const GpuContext&>(source).gpu();
  return copy_from_peer(peer, from.address(), to.address(), size, stream);
}

bool GpuContext::gains_from_staging(const std::byte* host) {
  return !gpu().features.is_unified && is_pageable(host);
}

Result<Memory> GpuContext::open_pages(const MemoryRequest& request) const {
  Result<Mapper> mapper = Mapper::create(gpu(), {.allows_rdma = allows_rdma_});
  if (!mapper) {
    return mapper.error();
  }
  const Bytes limit = std::min(request.budget, gpu().features.total);
  return Memory(std::make_unique<GpuPages>(std::move(*mapper), limit, request.check_room));
}

std::optional<Mapper> GpuContext::find_host_pages() {
  const Result<bool> can_map = gpu().features.host_node ? has_virtual_memory() : false;
  if (!can_map || !*can_map) {
    return std::nullopt;
  }
  const RelaxedCapture relaxed(gpu());
  Result<Mapper> mapper = Mapper::create(gpu(), {.host_node = gpu().features.host_node});
  // A container may forbid the node that the driver advertises.
  if (!mapper || !mapper->try_handle(mapper->granularity())) {
    return std::nullopt;
  }
  return std::move(*mapper);
}

Result<bool> GpuContext::has_virtual_memory() {
  const std::lock_guard guard(probe_mutex_);
  if (!passed_probe_) {
    Status status = probe_virtual_memory(gpu());
    // Under WSL2 some devices advertise RDMA, and then cannot map pages that ask for it.
    if (gpu().features.has_rdma && is_conclusive(status)) {
      status = probe_virtual_memory(gpu(), {.allows_rdma = false});
      allows_rdma_ = !status;
    }
    if (!status && status.error().code() == ErrorCode::device_lost) {
      return status.error();
    }
    // A device that is full for now proves nothing, so only a trusted driver's word is taken.
    if (!status && status.error().code() == ErrorCode::out_of_memory) {
      return gpu().features.release_is_trusted;
    }
    passed_probe_ = status.ok();
  }
  return *passed_probe_;
}

Result<const Gpu*> peer_of(const Gpu& gpu, const DeviceContext& context) {
  if (const Gpu* peer = find_peer(gpu, context)) {
    return peer;
  }
  return Error(ErrorCode::unavailable, fmt::format("the peer is not a {} device", gpu.api.vendor));
}

}  // namespace ullage::detail::cuda_like
