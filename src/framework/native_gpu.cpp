#include "framework/native_gpu.hpp"

#include <array>

namespace ullage::detail {
namespace {

/// PyTorch numbers its devices with a signed byte.
constinit std::array<std::atomic<NativeGpu*>, 128> native_gpus{};

}  // namespace

void NativeGpu::add(GpuAccount& account, GpuAllocator allocator) {
  for (std::atomic<NativeGpu*>& place : native_gpus) {
    if (place == nullptr) {
      place = new NativeGpu(account, allocator);
      return;
    }
  }
}

NativeGpu* NativeGpu::find(int index) noexcept {
  const auto place = static_cast<std::size_t>(index);
  return place < native_gpus.size() ? native_gpus[place].load() : nullptr;
}

NativeGpu::NativeGpu(GpuAccount& account, GpuAllocator allocator)
    : account_(account), allocator_(allocator) {
  account.set_allocator([this] { return GpuAccount::Reserved{reserved_, changes_}; });
}

void NativeGpu::add_reserved(Bytes size) noexcept {
  reserved_ += size;
  is_followed_ = true;
  ++changes_;
}

void NativeGpu::remove_reserved(Bytes size) noexcept {
  reserved_ -= size;
  ++changes_;
}

void NativeGpu::set_reserved(Bytes size) noexcept {
  if (reserved_.exchange(size) != size) {
    ++changes_;
  }
}

void NativeGpu::note_change(Address address, std::int64_t size, Bytes live, Bytes reserved,
                            const std::function<Stream()>& current_stream) {
  GpuReport* gpu = report();
  if (gpu == nullptr) {
    return;
  }
  gpu->resident_changed(reserved);
  gpu->note_live(live);
  if (size > 0) {
    gpu->count_allocation(live);
  }
  if (gpu->is_tracing() && size > 0) {
    const Stream stream = streams_[address] = current_stream();
    gpu->trace_allocation(address, static_cast<Bytes>(size), stream);
  } else if (const auto held = streams_.extract(address)) {
    gpu->trace_free(address, static_cast<Bytes>(-size), held.mapped());
  }
}

void NativeGpu::note_refusal(Bytes size) {
  if (GpuReport* gpu = report()) {
    gpu->refused(size, {}, account_.budget() ? "budget" : "device");
  }
}

GpuReport* NativeGpu::report() {
  if (!report_) {
    report_ = account_.start_report(allocator_);
  }
  return *report_;
}

}  // namespace ullage::detail
