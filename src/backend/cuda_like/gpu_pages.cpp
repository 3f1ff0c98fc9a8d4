#include "backend/cuda_like/gpu_pages.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace ullage::detail::cuda_like {
namespace {

/// What PyTorch gives its tensors. Plain allocations promise only half of it.
constexpr Bytes kTensorAlignment = 512;

/// Mapping costs the same for any size, but a live block keeps all of each page that it touches. So
/// large pages are a small fraction of what the pool may hold.
Bytes large_page_for(const Mapper& mapper, Bytes limit) noexcept {
  constexpr Bytes kLargest = 16 * kMiB;
  constexpr Bytes kLeastPagesInLimit = 2048;
  const Bytes small_page = mapper.granularity();
  if (!mapper.gpu().features.mixes_page_sizes) {
    return small_page;
  }
  return std::max(small_page, std::min(kLargest, std::bit_floor(limit / kLeastPagesInLimit)));
}

}  // namespace

GpuPages::GpuPages(Mapper mapper, Bytes limit, RoomCheck check_room)
    : mapper_(std::move(mapper)),
      largest_page_(large_page_for(mapper_, limit)),
      capabilities_{.alignment = kTensorAlignment,
                    .small_page = mapper_.granularity(),
                    .large_page = largest_page_,
                    .moves_pages = false},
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

void GpuPages::plan_for(Bytes budget) {
  if (!mapped_.empty() || largest_page_ == capabilities_.small_page || !mapper_.is_on_device()) {
    return;
  }
  // Others may hold most of the device.
  const Result<Bytes> free = mapper_.gpu().free_bytes();
  const Bytes limit = free ? std::min(budget, *free) : budget;
  capabilities_.large_page = std::min(largest_page_, large_page_for(mapper_, limit));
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
  return mapper_.reserve(size, largest_page_);
}

Status GpuPages::release(Range range) {
  if (!mapper_.is_reservation(range)) {
    return Error(ErrorCode::invalid_argument, "the driver releases only whole reservations");
  }
  const RelaxedCapture relaxed(mapper_.gpu());
  const Status status = unmap_pages(range);
  return status ? mapper_.release(range) : status;
}

Status GpuPages::commit(Range range) {
  const RelaxedCapture relaxed(mapper_.gpu());
  // A decommit that failed part of the way may have left pages here.
  Status status = unmap_pages({page_around(range.begin).value_or(range).begin, range.end});
  if (status) {
    status = map_pages(range);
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
  for (std::vector<Handle>* spares : {&small_spares_, &large_spares_}) {
    for (const Handle handle : *spares) {
      const RelaxedCapture relaxed(mapper_.gpu());
      mapper_.release_handle(handle);
    }
    spares->clear();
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
  const Result<Handle> trial = mapper_.create_handle(size);
  if (!trial) {
    return trial.error();
  }
  mapper_.release_handle(*trial);
  known_room_ = size;
  return {};
}

Status GpuPages::map_pages(Range range) {
  const Bytes large = capabilities_.large_page;
  for (Address at = range.begin; at < range.end;) {
    const Result<Page> page = take_page(at % large == 0 && range.end - at >= large);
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

Result<Page> GpuPages::take_page(bool may_be_large) {
  const bool is_large = may_be_large && (!large_spares_.empty() || small_spares_.empty());
  const Bytes size = is_large ? capabilities_.large_page : capabilities_.small_page;
  if (std::vector<Handle>& spares = spares_of(size); !spares.empty()) {
    const Handle handle = spares.back();
    spares.pop_back();
    return Page{handle, size};
  }
  // Spares are inside the budget too, so one of the wrong size makes way.
  if (traded_ < size && !large_spares_.empty()) {
    mapper_.release_handle(large_spares_.back());
    large_spares_.pop_back();
    traded_ += capabilities_.large_page;
  }
  traded_ = excess_over(traded_, size);
  const Result<Handle> handle = mapper_.create_handle(size);
  if (!handle) {
    return handle.error();
  }
  return Page{*handle, size};
}

Status GpuPages::unmap_pages(Range range) {
  auto entry = mapped_.lower_bound(range.begin);
  while (entry != mapped_.end() && entry->first < range.end) {
    const Page page = entry->second;
    std::vector<Handle>& spares = spares_of(page.size);
    spares.push_back(page.handle);
    if (Status status = mapper_.unmap(Range::sized(entry->first, page.size)); !status) {
      spares.pop_back();
      return status;
    }
    entry = mapped_.erase(entry);
  }
  return {};
}

Bytes GpuPages::spare_bytes() const noexcept {
  return small_spares_.size() * capabilities_.small_page +
         large_spares_.size() * capabilities_.large_page;
}

std::vector<Handle>& GpuPages::spares_of(Bytes size) noexcept {
  return size == capabilities_.small_page ? small_spares_ : large_spares_;
}

std::optional<Range> GpuPages::page_around(Address address) const noexcept {
  const Address start = round_down(address, capabilities_.large_page);
  const auto entry = start == address ? mapped_.end() : mapped_.find(start);
  if (entry == mapped_.end() || entry->second.size != capabilities_.large_page) {
    return std::nullopt;
  }
  return Range::sized(start, entry->second.size);
}

}  // namespace ullage::detail::cuda_like
