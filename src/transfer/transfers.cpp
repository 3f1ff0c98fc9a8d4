#include "transfer/transfers.hpp"

#include <algorithm>
#include <cstring>
#include <vector>

#include <fmt/format.h>

#include "core/errors.hpp"

namespace ullage::detail {
namespace {

Error rejected(const std::string& reason) {
  return {ErrorCode::invalid_argument, reason};
}

Place place_of(const Region& region) noexcept {
  return {BlockAccess::range(region.block), region.offset};
}

Range range_of(const Region& region) noexcept {
  return Range::sized(place_of(region).address(), region.size);
}

Range range_of(std::span<const std::byte> host) noexcept {
  return Range::sized(address_of(host.data()), host.size());
}

std::span<std::byte> host_bytes(Place place, Bytes size) noexcept {
  return bytes_of(Range::sized(place.address(), size));
}

Status check_ends(Range from, Range to) {
  if (to.size() < from.size()) {
    return rejected(fmt::format("the destination holds {} bytes, and the source has {}", to.size(),
                                from.size()));
  }
  if (!from.empty() && (from.begin == 0 || to.begin == 0)) {
    return rejected("the host memory is null");
  }
  if (!from.within(Range::sized(to.begin, from.size())).empty()) {
    return rejected("the source and the destination overlap");
  }
  return {};
}

/// Gives the first failure.
Status all_of(std::initializer_list<Status> checks) {
  const auto* failed = std::find_if(checks.begin(), checks.end(), std::logical_not());
  return failed == checks.end() ? Status() : *failed;
}

}  // namespace

Status Transfers::upload(std::span<const std::byte> from, const Region& to, Stream stream) const {
  Status status = all_of({check_region(to, "destination"), check_ends(range_of(from), range_of(to)),
                          status_of(check_stream(stream))});
  return status && !from.empty() ? send(from, place_of(to), stream) : status;
}

Status Transfers::download(const Region& from, std::span<std::byte> to, Stream stream) const {
  Status status = all_of({check_region(from, "source"), check_ends(range_of(from), range_of(to)),
                          status_of(check_stream(stream))});
  return status && from.size != 0 ? fetch(place_of(from), to.first(from.size), stream) : status;
}

Status Transfers::fill(const Region& region, std::byte value, Stream stream) const {
  Status status = all_of({check_region(region, "destination"), status_of(check_stream(stream))});
  if (!status || region.size == 0) {
    return status;
  }
  if (!means_.is_pinned) {
    return means_.context.fill(place_of(region), region.size, value, stream);
  }
  status = wait_as_host(stream);
  if (status) {
    std::memset(to_pointer(place_of(region).address()), std::to_integer<int>(value), region.size);
  }
  return status;
}

Status Transfers::copy(const Transfers& source, const Region& from, const Region& to,
                       Stream stream) const {
  if (means_.streams == nullptr && source.means_.streams != nullptr) {
    return copy_to_host(source, from, to, stream);
  }
  const Result<StreamView> view = check_stream(stream);
  Status status = all_of({source.check_region(from, "source"), check_region(to, "destination"),
                          check_ends(range_of(from), range_of(to)), status_of(view)});
  if (!status || from.size == 0) {
    return status;
  }
  if (view->state.graph && &source.means_.context != &means_.context) {
    return rejected(
        "a graph can capture a copy only from its own device's memory or pinned memory");
  }
  status = route(source, from, place_of(to), stream);
  if (!status || &source == this || means_.streams == nullptr) {
    return status;
  }
  // The source's pool knows nothing of this stream, and its block may be freed next.
  if (source.means_.streams == nullptr) {
    return wait_as_host(stream);
  }
  if (BlockAccess::is_borrowed(from.block)) {
    return {};
  }
  const Fence copied = means_.streams->mark(*view->timeline, /*was_just_found=*/true);
  const bool is_live = source.means_.pool.work().add_use(from.block, copied);
  return is_live ? Status() : rejected("the source block was freed during the copy");
}

Status Transfers::copy_to_host(const Transfers& source, const Region& from, const Region& to,
                               Stream stream) const {
  // The host's own streams order nothing, so any other must be the source's.
  const Stream theirs = address_of(stream.handle) >= kFirstOpaqueAddress ? Stream{} : stream;
  Status status = all_of({check_region(to, "destination"), status_of(source.check_stream(theirs))});
  if (status) {
    status = source.wait_as_host(theirs);
  }
  if (status) {
    status = source.download(from, host_bytes(place_of(to), to.size), theirs);
  }
  return status ? source.wait_as_host(theirs) : status;
}

Status Transfers::check_region(const Region& region, const char* role) const {
  const Bytes whole = region.block.size();
  if (region.offset > whole || region.size > whole - region.offset) {
    return rejected(fmt::format("the {} is {} bytes at offset {}, in a block of only {}", role,
                                region.size, region.offset, whole));
  }
  if (whole == 0 || BlockAccess::is_borrowed(region.block)) {
    return {};
  }
  if (!means_.pool.is_live(region.block)) {
    return rejected(fmt::format("the {} block has been freed, or is another pool's", role));
  }
  if (means_.pool.pause_steps().is_paused(region.block)) {
    return rejected(fmt::format("the {} block is paused; resume its tag first", role));
  }
  return {};
}

Result<StreamView> Transfers::check_stream(Stream stream) const {
  return find_stream(means_.streams, stream);
}

Status Transfers::send(std::span<const std::byte> from, Place to, Stream stream) const {
  if (means_.is_pinned) {
    return copy_as_host(from, host_bytes(to, from.size()), stream);
  }
  if (from.size() >= Staging::kLeastWorthStaging && can_stage(from.data(), stream)) {
    return means_.staging->upload(from, to, stream);
  }
  return means_.context.upload(from, to, stream);
}

Status Transfers::fetch(Place from, std::span<std::byte> to, Stream stream) const {
  if (means_.is_pinned) {
    return copy_as_host(host_bytes(from, to.size()), to, stream);
  }
  // Even a small one is waited for: a staged upload of this memory would read it at once.
  if (can_stage(to.data(), stream)) {
    return means_.staging->download(from, to, stream);
  }
  return means_.context.download(from, to, stream);
}

Status Transfers::route(const Transfers& source, const Region& from, Place to,
                        Stream stream) const {
  const Place start = place_of(from);
  DeviceContext& theirs = source.means_.context;
  if (!means_.is_pinned && !source.means_.is_pinned &&
      means_.context.can_copy_from(theirs, start)) {
    return means_.context.copy(theirs, start, to, from.size, stream);
  }
  if (source.means_.is_pinned || source.means_.streams == nullptr) {
    return send(host_bytes(start, from.size), to, stream);
  }
  if (&theirs == &means_.context) {
    return source.fetch(start, host_bytes(to, from.size), stream);
  }
  return relay(source, start, to, from.size, stream);
}

/// Two drivers that know nothing of each other meet in host memory, a piece at a time.
Status Transfers::relay(const Transfers& source, Place from, Place to, Bytes size,
                        Stream stream) const {
  constexpr Bytes kPiece = 16 * kMiB;
  std::vector<std::byte> buffer(std::min(size, kPiece));
  Status status = wait_as_host(stream);
  for (Bytes done = 0; status && done < size; done += kPiece) {
    const std::span piece = std::span(buffer).first(std::min(kPiece, size - done));
    status = all_of(
        {source.fetch({from.block, from.offset + done}, piece, {}), source.wait_as_host({})});
    if (status) {
      status = all_of({send(piece, {to.block, to.offset + done}, stream), wait_as_host(stream)});
    }
  }
  return status;
}

bool Transfers::can_stage(const std::byte* host, Stream stream) const {
  if (!means_.context.gains_from_staging(host)) {
    return false;
  }
  const Result<bool> is_capturing = means_.context.queues().is_capturing(stream);
  return is_capturing && !*is_capturing;
}

Status Transfers::copy_as_host(std::span<const std::byte> from, std::span<std::byte> to,
                               Stream stream) const {
  Status status = wait_as_host(stream);
  if (status) {
    std::memcpy(to.data(), from.data(), from.size());
  }
  return status;
}

Status Transfers::wait_as_host(Stream stream) const {
  return synchronize_unless_capturing(means_.context.queues(), stream);
}

}  // namespace ullage::detail
