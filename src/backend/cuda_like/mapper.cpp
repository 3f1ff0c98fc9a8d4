#include "backend/cuda_like/mapper.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "backend/cuda_like/gpu_context.hpp"

namespace ullage::detail::cuda_like {

Result<Mapper> Mapper::create(const Gpu& gpu, HandleKind kind) {
  if (!gpu.features.has_virtual_memory) {
    return Error(ErrorCode::unavailable, "the device has no virtual memory");
  }
  AllocationProperties properties;
  properties.handle_types = kind.types | kind.optional_types;
  properties.location = kind.host_node ? Location{kLocationHostNode, *kind.host_node}
                                       : Location{kLocationDevice, gpu.ordinal};
  properties.rdma_capable = kind.allows_rdma && gpu.features.has_rdma && !kind.host_node ? 1 : 0;

  std::size_t granularity = 0;
  const Status status =
      gpu.call(gpu.api.get_granularity, &granularity, &properties, kind.granularity);
  if (!status) {
    return status.error();
  }
  if (!std::has_single_bit(granularity)) {
    return Error(ErrorCode::unavailable, "the device's page size is not a power of two");
  }
  // A call costs the same for any size, so finer pages would only mean more of them.
  return Mapper(gpu, properties, kind.optional_types, std::max<Bytes>(granularity, 2 * kMiB));
}

Mapper::Mapper(const Gpu& gpu, const AllocationProperties& properties, int optional_types,
               Bytes granularity)
    : gpu_(gpu),
      api_(gpu.api),
      properties_(properties),
      optional_types_(optional_types),
      granularity_(granularity),
      users_{{.location = {.id = gpu.ordinal}}} {}

Result<Address> Mapper::reserve(Bytes size, Bytes alignment) {
  constexpr Bytes kAllAddresses = Bytes{1} << 47;
  if (size >= kAllAddresses) {
    return Error(ErrorCode::out_of_memory, "no device has that many addresses");
  }
  const Bytes padded = gpu_.features.aligns_reservations ? size : size + alignment;
  Pointer address = 0;
  const Status status = gpu_.call(api_.reserve_addresses, &address, padded, alignment, 0ULL, 0ULL);
  if (!status) {
    return status.error();
  }
  const Address aligned = round_up(address, alignment);
  reservations_[aligned] = {Range::sized(aligned, size), Range::sized(address, padded)};
  return aligned;
}

std::vector<Range> Mapper::reservations() const {
  std::vector<Range> ranges;
  ranges.reserve(reservations_.size());
  for (const auto& [address, reservation] : reservations_) {
    ranges.push_back(reservation.usable);
  }
  return ranges;
}

bool Mapper::is_reservation(Range range) const noexcept {
  const auto found = reservations_.find(range.begin);
  return found != reservations_.end() && found->second.usable.end == range.end;
}

Status Mapper::release(Range reservation) {
  const Range whole = reservations_.at(reservation.begin).whole;
  Status status = gpu_.call(api_.free_addresses, whole.begin, whole.size());
  if (status) {
    reservations_.erase(reservation.begin);
  }
  return status;
}

Result<Handle> Mapper::create_handle(Bytes size) {
  Handle handle = 0;
  Code code = gpu_.try_call(api_.create_handle, &handle, size, &properties_, 0ULL);
  if (optional_types_ != 0 && (code == kNotPermitted || code == kNotSupported)) {
    properties_.handle_types &= ~std::exchange(optional_types_, 0);
    code = gpu_.try_call(api_.create_handle, &handle, size, &properties_, 0ULL);
  }
  return result_of(api_.check(api_.create_handle.name, code), handle);
}

void Mapper::release_handle(Handle handle) noexcept {
  gpu_.try_call(api_.release_handle, handle);
}

Status Mapper::try_handle(Bytes size) {
  const Result<Handle> handle = create_handle(size);
  if (handle) {
    release_handle(*handle);
  }
  return status_of(handle);
}

Status Mapper::map(Range range, Handle handle) {
  const Status status =
      gpu_.call(api_.map, range.begin, range.size(), std::size_t{0}, handle, 0ULL);
  return status ? gpu_.confirm_mapped(range.begin) : status;
}

Status Mapper::unmap(Range range) {
  return gpu_.call(api_.unmap, range.begin, range.size());
}

Range Mapper::run_from(Mappings::const_iterator first, const Mappings& mapped,
                       Address end) const noexcept {
  Range run = Range::sized(first->first, first->second.size);
  for (auto page = std::next(first); page != mapped.end() && page->first == run.end &&
                                     run.end < end && !reservations_.contains(run.end);
       ++page) {
    run.end += page->second.size;
  }
  return run;
}

Status Mapper::open(Range mapped) {
  return gpu_.call(api_.set_access, mapped.begin, mapped.size(), users_.data(), users_.size());
}

Status Mapper::admit(const DeviceContext& peer, const Mappings& mapped) {
  const Result<const Gpu*> gpu = peer_of(gpu_, peer);
  Status status = gpu ? add_user(**gpu) : gpu.error();
  const RelaxedCapture relaxed(gpu_);
  for (auto page = mapped.begin(); status && page != mapped.end();) {
    const Range run = run_from(page, mapped, kUnlimited);
    status = open(run);
    page = mapped.lower_bound(run.end);
  }
  return status;
}

Status Mapper::add_user(const Gpu& peer) {
  const auto is_peer = [&](const Access& user) { return user.location.id == peer.ordinal; };
  if (std::any_of(users_.begin(), users_.end(), is_peer)) {
    return {};
  }
  Status status = gpu_.check_reachable_from(peer);
  if (status) {
    users_.push_back({.location = {.id = peer.ordinal}});
  }
  return status;
}

}  // namespace ullage::detail::cuda_like
