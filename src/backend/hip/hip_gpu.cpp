#include "backend/hip/hip_gpu.hpp"

#include "core/errors.hpp"

namespace ullage::detail::hip {
namespace {

cuda_like::Features features_of(const Api& api, Ordinal device, Bytes total, bool is_unified) {
  return {
      .total = total,
      .is_unified = is_unified,
      .has_managed_memory = api.has(device, kAttributeManagedMemory),
      .has_virtual_memory = api.version.release >= 6 && api.has(device, kAttributeVirtualMemory),
      // Older releases ignore the alignment that they are asked for.
      .aligns_reservations = false,
      // ROCm 7.0 to 7.2 cannot give access to a range whose handles differ in size.
      .mixes_page_sizes = false,
      // An unmap across handles breaks the range.
      .unmaps_runs = false,
      // 6.4.0 keeps released memory for good, and 7.2 until its addresses go too.
      .release_is_trusted = false,
      .pinned_flags = cuda_like::kHostAllocPortable | kHostAllocCoherent};
}

}  // namespace

HipGpu::HipGpu(const Api& loaded, Ordinal index, Bytes total, bool is_unified) noexcept
    : Gpu(loaded, index, features_of(loaded, index, total, is_unified)), hip(loaded) {}

Status HipGpu::reach(const Gpu& owner) const {
  return call(hip.enable_peer_access, owner.ordinal, 0U);
}

// `hipMemMap` reports success whatever happened, and unmapping what it did not map crashes.
Status HipGpu::confirm_mapped(Address address) const {
  const cuda_like::Location here{.id = ordinal};
  cuda_like::Flags access = 0;
  const Status status = call(hip.get_access, &access, &here, address);
  return status ? status : with_prefix("hipMemMap mapped nothing", status.error());
}

HipGpu::Switch HipGpu::enter() const noexcept {
  Ordinal current = 0;
  Code code = hip.try_call(hip.get_current_device, &current);
  if (code != kSuccess || current == ordinal) {
    return {.code = code};
  }
  code = hip.try_call(hip.set_current_device, ordinal);
  return {.code = code, .is_made = code == kSuccess, .from = current};
}

void HipGpu::leave(const Switch& made) const noexcept {
  hip.try_call(hip.set_current_device, made.from);
}

}  // namespace ullage::detail::hip
