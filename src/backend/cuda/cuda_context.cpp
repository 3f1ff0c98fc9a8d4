#include "backend/cuda/cuda_context.hpp"

#include "backend/cuda/shareable_slabs.hpp"

namespace ullage::detail::cuda {

Result<std::uint64_t> CudaQueues::identify(Stream stream) {
  // Drivers have refused this query during a capture, and nothing says that only its own counts.
  const cuda_like::RelaxedCapture relaxed(gpu_);
  unsigned long long id = 0;
  if (const Status status = gpu_.call(gpu_.cuda.get_stream_id, stream.handle, &id); !status) {
    return blame_stream(status.error());
  }
  return std::uint64_t{id};
}

Status CudaQueues::check_is_ours(Stream stream) {
  Context context = nullptr;
  const Status status = gpu_.call(gpu_.cuda.get_stream_context, stream.handle, &context);
  if (!status) {
    return blame_stream(status.error());
  }
  if (context != gpu_.context) {
    return Error(ErrorCode::invalid_argument,
                 "the stream belongs to another device, or to a context that is not the primary");
  }
  return {};
}

Result<Memory> CudaContext::open_shareable(const RoomCheck& check_room) {
  if (!gpu_.api.has(gpu_.ordinal, kAttributeDescriptorHandles)) {
    return Error(ErrorCode::unavailable, "the device cannot export memory as a file descriptor");
  }
  // Fabric handles are advertised even where no IMEX channel permits them.
  const bool has_fabric = gpu_.api.has(gpu_.ordinal, kAttributeFabricHandles);
  Result<cuda_like::Mapper> mapper =
      cuda_like::Mapper::create(gpu_, {.types = kHandleTypeDescriptor,
                                       .optional_types = has_fabric ? kHandleTypeFabric : 0,
                                       .granularity = cuda_like::kGranularityRecommended,
                                       .allows_rdma = allows_rdma()});
  if (!mapper) {
    return mapper.error();
  }
  return Memory(std::make_unique<ShareableSlabs>(gpu_, std::move(*mapper), check_room));
}

// Only the peer form of a copy works on mapped memory that we were given no access to.
Status CudaContext::copy_from_peer(const cuda_like::Gpu& source, Address from, Address to,
                                   Bytes size, Stream stream) {
  return gpu_.call(gpu_.cuda.copy_between_peers, to, gpu_.context, from,
                   static_cast<const CudaGpu&>(source).context, size, stream.handle);
}

bool CudaContext::is_pageable(const std::byte* host) {
  int attribute = kPointerMemoryType;
  unsigned memory_type = 0;
  void* answer = &memory_type;
  const Code code =
      gpu_.try_call(gpu_.cuda.get_pointer_attributes, 1U, &attribute, &answer, address_of(host));
  // The driver knows no type for pageable memory.
  return code == kSuccess && memory_type == 0;
}

}  // namespace ullage::detail::cuda
