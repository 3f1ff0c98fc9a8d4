#include "backend/cuda_like/gpu_pages.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace ullage::detail::cuda_like {
namespace {

/// What PyTorch gives its tensors. Plain allocations promise only half of it.
constexpr Bytes kTensorAlignment = 512;

Bytes largest_page(const Mapper& mapper) noexcept {
  return std::max(mapper.granularity(), mapper.gpu().features.mixes_page_sizes ? 32 * kMiB : 0);
}

}  // namespace

GpuPages::GpuPages(Mapper mapper, Bytes limit, RoomCheck check_room)
    : mapper_(std::move(mapper)),
      limit_(limit),
      capabilities_{.alignment = kTensorAlignment,
                    .small_page = mapper_.granularity(),
                    .large_page = largest_page(mapper_),
                    .moves_pages = false,
                    .splits_large_pages = false},
      check_room_(std::move(check_room)) {}

GpuPages::~GpuPages() {
  // Only what a failed call left behind is still here.
  try {
    for (const Range reservation : mapper_.reservations()) {
      static_cast<void>(release(reservation));
    }
  } catch (...) {
    // The process will give it back when it ends.
  }
  drop_spares();
}

Bytes GpuPages::capacity() const {
  if (capabilities_.large_page == capabilities_.small_page || !mapper_.is_on_device()) {
    return limit_;
  }
  // Others may hold most of the device.
  const Result<Bytes> free = mapper_.gpu().free_bytes();
  return free ? std::min(limit_, *free) : limit_;
}

Range GpuPages::separable(Range range) const noexcept {
  const Address begin = page_around(range.begin).value_or(Range{0, range.begin}).end;
  const Address end = page_around(range.end).value_or(Range{range.end, 0}).begin;
  return begin < end ? Range{begin, end} : Range{};
}

Status GpuPages::check_room_for(Bytes size) {
  const Bytes fresh = round_up(excess_over(size, spare_bytes()), capabilities_.small_page);
  if (fresh == 0) {
    return {};
  }
  return mapper_.is_on_device() ? check_device_has(fresh) : check_room_(fresh);
}

Result<Address> GpuPages::reserve(Bytes size) {
  const RelaxedCapture relaxed(mapper_.gpu());
  return mapper_.reserve(size, capabilities_.large_page);
}

Status GpuPages::release(Range range) {
  if (!mapper_.is_reservation(range)) {
    return Error(ErrorCode::invalid_argument, "the driver releases only whole reservations");
  }
  const RelaxedCapture relaxed(mapper_.gpu());
  const Status status = unmap_pages(range);
  return status ? mapper_.release(range) : status;
}

Status GpuPages::commit_in_pages(Range range, Bytes page) {
  const RelaxedCapture relaxed(mapper_.gpu());
  // A decommit that failed part of the way may have left pages here.
  Status status = unmap_pages({page_around(range.begin).value_or(range).begin, range.end});
  if (status) {
    status = map_pages(range, page);
  }
  if (status) {
    status = mapper_.open(range);
  }
  if (!status) {
    static_cast<void>(unmap_pages(range));
  }
  return status;
}

Status GpuPages::decommit(Range range) {
  const RelaxedCapture relaxed(mapper_.gpu());
  const std::size_t pages_before = mapped_.size();
  Status status = unmap_pages(range);
  // With any page gone the range is unusable, so it must count as having none.
  return mapped_.size() < pages_before ? Status() : status;
}

void GpuPages::drop_spares() noexcept {
  if (!spares_.empty()) {
    const RelaxedCapture relaxed(mapper_.gpu());
    for (const auto& [size, handle] : spares_) {
      mapper_.release_handle(handle);
    }
    spares_.clear();
  }
  traded_ = 0;
  known_room_.reset();
}

Status GpuPages::allow_access_from(DeviceContext& peer) {
  return mapper_.admit(peer, mapped_);
}

Status GpuPages::check_device_has(Bytes size) {
  const Gpu& gpu = mapper_.gpu();
  if (Status status = gpu.check_fits(size, check_room_); !status) {
    return status;
  }
  if (!known_room_) {
    known_room_ = gpu.known_room();
  }
  if (size <= *known_room_) {
    return {};
  }
  // Some drivers give more than they call free, so one handle of the whole size settles it.
  const RelaxedCapture relaxed(gpu);
  Status status = mapper_.try_handle(size);
  if (status) {
    known_room_ = size;
  }
  return status;
}

Status GpuPages::map_pages(Range range, Bytes wanted) {
  for (Address at = range.begin; at < range.end;) {
    const Result<Page> page = take_page({at, range.end}, wanted);
    if (!page) {
      return page.error();
    }
    if (Status status = mapper_.map(Range::sized(at, page->size), page->handle); !status) {
      mapper_.release_handle(page->handle);
      return status;
    }
    mapped_[at] = *page;
    at += page->size;
  }
  return {};
}

Result<Page> GpuPages::take_page(Range rest, Bytes wanted) {
  const Bytes fitting =
      std::min(std::bit_floor(rest.size()), Bytes{1} << std::countr_zero(rest.begin));
  const Bytes size = std::min(fitting, wanted);
  if (const auto too_large = spares_.upper_bound(fitting);
      too_large != spares_.begin() && std::prev(too_large)->first >= size) {
    const auto spare = spares_.extract(std::prev(too_large));
    return Page{spare.mapped(), spare.key()};
  }
  // Spares are inside the budget too, so one that does not fit makes way.
  while (traded_ < size && !spares_.empty()) {
    const auto spare = spares_.extract(spares_.begin());
    mapper_.release_handle(spare.mapped());
    traded_ += spare.key();
  }
  traded_ = excess_over(traded_, size);
  const Result<Handle> handle = mapper_.create_handle(size);
  if (!handle) {
    return handle.error();
  }
  return Page{*handle, size};
}

Status GpuPages::unmap_pages(Range range) {
  const bool unmaps_runs = mapper_.gpu().features.unmaps_runs;
  auto entry = mapped_.lower_bound(range.begin);
  while (entry != mapped_.end() && entry->first < range.end) {
    const Range run = mapper_.run_from(entry, mapped_, unmaps_runs ? range.end : entry->first);
    const auto after = mapped_.lower_bound(run.end);
    // The records are made first, since that can fail too.
    Spares freed;
    std::for_each(entry, after,
                  [&](const auto& at) { freed.emplace(at.second.size, at.second.handle); });
    if (Status status = mapper_.unmap(run); !status) {
      return status;
    }
    spares_.merge(freed);
    entry = mapped_.erase(entry, after);
  }
  return {};
}

Bytes GpuPages::spare_bytes() const noexcept {
  Bytes total = 0;
  for (const auto& [size, handle] : spares_) {
    total += size;
  }
  return total;
}

std::optional<Range> GpuPages::page_around(Address address) const noexcept {
  const auto after = mapped_.lower_bound(address);
  if (after == mapped_.begin()) {
    return std::nullopt;
  }
  const Range page = Range::sized(std::prev(after)->first, std::prev(after)->second.size);
  return page.contains(address) ? std::optional(page) : std::nullopt;
}

}  // namespace ullage::detail::cuda_like
