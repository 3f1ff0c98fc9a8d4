#include "backend/cuda/cuda_gpu.hpp"

#include <algorithm>

namespace ullage::detail::cuda {
namespace {

std::optional<int> node_for_host_pages(const Api& api, Ordinal device) noexcept {
  if (!api.has(device, kAttributeHostPages)) {
    return std::nullopt;
  }
  // A machine without NUMA answers -1.
  int node = 0;
  api.try_call(api.get_attribute, &node, kAttributeHostNode, device);
  return std::max(node, 0);
}

}  // namespace

CudaGpu::CudaGpu(const Api& loaded, Ordinal index, Bytes total, Context primary) noexcept
    : CudaGpu(loaded, index,
              {.total = total,
               .is_unified = loaded.has(index, kAttributeIntegrated),
               .has_managed_memory = loaded.has(index, kAttributeManagedMemory),
               .has_virtual_memory = loaded.has(index, kAttributeVirtualMemory),
               .has_rdma = loaded.has(index, kAttributeRdma),
               .aligns_reservations = true,
               .mixes_page_sizes = true,
               .unmaps_runs = true,
               .release_is_trusted = true,
               .host_node = node_for_host_pages(loaded, index),
               .reaches_pageable_memory = loaded.has(index, kAttributePageableAccess)},
              primary) {}

Status CudaGpu::reach(const Gpu& owner) const {
  return call(cuda.enable_peer_access, static_cast<const CudaGpu&>(owner).context, 0U);
}

CudaGpu::Switch CudaGpu::enter() const noexcept {
  Context current = nullptr;
  if (cuda.get_current_context.call(&current) == kSuccess && current == context) {
    return {};
  }
  const Code code = cuda.push_context.call(context);
  return {.code = code, .is_made = code == kSuccess};
}

void CudaGpu::leave(const Switch& /*made*/) const noexcept {
  Context popped = nullptr;
  cuda.pop_context.call(&popped);
}

}  // namespace ullage::detail::cuda
