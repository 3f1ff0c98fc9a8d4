#include <array>
#include <cstddef>
#include <iterator>
#include <map>
#include <mutex>
#include <optional>
#include <utility>

#include <fmt/format.h>

#include "backend/device.hpp"
#include "backend/metal/command_stream.hpp"
#include "backend/metal/copier.hpp"
#include "backend/metal/metal_queues.hpp"
#include "backend/stored_slabs.hpp"
#include "core/range.hpp"
#include "core/size_text.hpp"
#include "core/text.hpp"

namespace ullage::detail {
namespace metal {
namespace {

/// Enough for any way that a kernel can bind a buffer.
constexpr Bytes kBlockAlignment = 256;

struct BufferPlace {
  Object buffer = nullptr;
  Bytes offset = 0;
};

/// A device's slabs of one storage mode, each of them one `MTLBuffer`. Thread-safe.
///
/// A shared slab is known by the address of its contents, and a private one by opaque numbers.
class SlabBuffers {
 public:
  /// `service` is a stream of its own, so that a new slab never waits behind the user's work.
  SlabBuffers(const Gpu& gpu, Storage storage, std::shared_ptr<CommandStream> service) noexcept
      : gpu_(gpu), storage_(storage), service_(std::move(service)) {}

  Result<Address> add_slab(Bytes size) {
    const AutoreleasePool pool;
    Result<Owned> buffer = make_buffer(gpu_, size, storage_);
    if (const Status status = buffer ? make_resident(*buffer) : buffer.error(); !status) {
      return status.error();
    }
    const Address address = storage_ == Storage::shared ? address_of(send(buffer->get(), kContents))
                                                        : take_opaque_addresses(size);
    if (address == 0 || address % kBlockAlignment != 0) {
      return Error(ErrorCode::system, "Metal gave a buffer whose contents are null or misaligned");
    }
    const std::lock_guard guard(mutex_);
    slabs_[address] = {std::move(*buffer), address + size};
    return address;
  }

  void remove_slab(Range range) noexcept {
    std::unique_lock guard(mutex_);
    const auto released = slabs_.extract(range.begin);
    guard.unlock();
  }

  /// Finds bytes that lie wholly in one slab.
  [[nodiscard]] std::optional<BufferPlace> find(Range range) {
    const std::lock_guard guard(mutex_);
    const auto after = slabs_.upper_bound(range.begin);
    if (after == slabs_.begin() || std::prev(after)->second.end < range.end) {
      return std::nullopt;
    }
    const auto& [begin, slab] = *std::prev(after);
    return BufferPlace{slab.buffer.get(), range.begin - begin};
  }

 private:
  struct Slab {
    Owned buffer;
    Address end = 0;
  };

  /// A buffer may take no memory until its first use. This is that use, while the pool can still
  /// make room.
  Status make_resident(const Owned& buffer) {
    const std::lock_guard guard(service_mutex_);
    return service_->run(touching(buffer));
  }

  const Gpu& gpu_;
  const Storage storage_;

  /// Keeps one slab's failure from being reported for another.
  std::mutex service_mutex_;
  const std::shared_ptr<CommandStream> service_;

  std::mutex mutex_;
  std::map<Address, Slab> slabs_;
};

class MetalContext final : public DeviceContext {
 public:
  static Result<std::unique_ptr<DeviceContext>> open(const Gpu& gpu) {
    std::array<std::shared_ptr<CommandStream>, 3> streams;
    for (std::shared_ptr<CommandStream>& stream : streams) {
      const Result<std::shared_ptr<CommandStream>> made = CommandStream::create(gpu);
      if (!made) {
        return made.error();
      }
      stream = *made;
    }
    return {std::make_unique<MetalContext>(gpu, streams[0], streams[1], streams[2])};
  }

  MetalContext(Gpu gpu, std::shared_ptr<CommandStream> default_stream,
               std::shared_ptr<CommandStream> private_service,
               std::shared_ptr<CommandStream> shared_service)
      : gpu_(std::move(gpu)),
        queues_(gpu_, std::move(default_stream)),
        private_slabs_(gpu_, Storage::gpu_only, std::move(private_service)),
        shared_slabs_(gpu_, Storage::shared, std::move(shared_service)) {}

  Queues& queues() noexcept override { return queues_; }

  Result<Memory> open_memory(const MemoryRequest& request) override {
    if (request.kind == MemoryKind::shareable) {
      return Error(ErrorCode::unavailable, "Metal has only device, managed and pinned memory");
    }
    SlabBuffers& slabs = request.kind == MemoryKind::device ? private_slabs_ : shared_slabs_;
    // macOS compresses, so what it calls available is too little to refuse by.
    const RoomCheck check_room = [this, has_budget = request.budget != kUnlimited](Bytes size) {
      return has_budget ? Status() : check_working_set(size);
    };
    return Memory(std::make_unique<StoredSlabs<SlabBuffers>>(slabs, kBlockAlignment,
                                                             gpu_.largest_buffer, check_room));
  }

  /// Metal lets a process go past its working set, and then swaps.
  [[nodiscard]] std::optional<Bytes> default_budget() const override { return gpu_.working_set; }

  [[nodiscard]] void* native_context() const noexcept override { return gpu_.device.get(); }

  Result<NativeBlock> native_block(Range block) override {
    const Result<End> end = find_place({block});
    if (!end) {
      return end.error();
    }
    return NativeBlock{end->buffer, end->offset};
  }

  Status upload(std::span<const std::byte> from, Place to, Stream stream) override {
    const End source = find_host(Range::sized(address_of(from.data()), from.size()));
    return copy_between(source, find_place(to), from.size(), stream);
  }

  Status download(Place from, std::span<std::byte> to, Stream stream) override {
    const End destination = find_host(Range::sized(address_of(to.data()), to.size()));
    return copy_between(find_place(from), destination, to.size(), stream);
  }

  Status fill(Place place, Bytes size, std::byte value, Stream stream) override {
    const Result<End> to = find_place(place);
    const Result<std::shared_ptr<CommandStream>> on = to ? queues_.find(stream) : to.error();
    if (!on) {
      return on.error();
    }
    const AutoreleasePool pool;
    return Copier(gpu_, *on, patch_mutex_).fill(*to, size, value);
  }

  Status copy(DeviceContext& /*source*/, Place from, Place to, Bytes size, Stream stream) override {
    return copy_between(find_place(from), find_place(to), size, stream);
  }

  /// The GPU reaches only buffers, so every pageable copy is staged here already.
  bool gains_from_staging(const std::byte* /*host*/) override { return false; }

 private:
  [[nodiscard]] Status check_working_set(Bytes size) const {
    const AutoreleasePool pool;
    const Bytes held = send(gpu_.device.get(), kCurrentAllocatedSize);
    if (size > excess_over(gpu_.working_set, held)) {
      return Error(ErrorCode::out_of_memory,
                   fmt::format("this process already has {} of the {} that Metal recommends, which "
                               "only a pool with a budget may pass",
                               format_size(held), format_size(gpu_.working_set)));
    }
    return {};
  }

  End find_host(Range bytes) {
    const BufferPlace place = shared_slabs_.find(bytes).value_or(BufferPlace{});
    return {place.buffer, place.offset, static_cast<std::byte*>(to_pointer(bytes.begin))};
  }

  Result<End> find_place(Place place) {
    const bool is_shared = place.block.begin < kFirstOpaqueAddress;
    const std::optional<BufferPlace> block =
        (is_shared ? shared_slabs_ : private_slabs_).find(place.block);
    if (!block) {
      return Error(ErrorCode::invalid_argument, "that memory is in none of this GPU's buffers");
    }
    // The next block is aligned, so the rest of this one's last word is nobody's.
    return End{.buffer = block->buffer,
               .offset = block->offset + place.offset,
               .host = is_shared ? static_cast<std::byte*>(to_pointer(place.address())) : nullptr,
               .padding = block->offset + place.block.size()};
  }

  Status copy_between(const Result<End>& from, const Result<End>& to, Bytes size, Stream stream) {
    if (!from || !to) {
      return from ? to.error() : from.error();
    }
    const Result<std::shared_ptr<CommandStream>> on = queues_.find(stream);
    if (!on) {
      return on.error();
    }
    const AutoreleasePool pool;
    return Copier(gpu_, *on, patch_mutex_).copy(*from, *to, size);
  }

  const Gpu gpu_;
  MetalQueues queues_;
  SlabBuffers private_slabs_;
  SlabBuffers shared_slabs_;
  std::mutex patch_mutex_;
};

class MetalDriver final : public DeviceDriver {
 public:
  explicit MetalDriver(Gpu gpu) noexcept : gpu_(std::move(gpu)) {}

  [[nodiscard]] DeviceInfo describe() const override {
    const AutoreleasePool pool;
    Object process = send(find_class("NSProcessInfo"), kProcessInfo);
    DeviceInfo info;
    info.model = text_of(send(gpu_.device.get(), kName));
    // Metal's drivers come with the system, and have no version of their own.
    info.driver = "macOS " + text_of(send(process, kSystemVersion));
    info.unified = send(gpu_.device.get(), kHasUnifiedMemory) != 0;
    return info;
  }

  [[nodiscard]] bool has_addresses() const noexcept override { return false; }
  [[nodiscard]] bool is_in_process_footprint() const noexcept override { return true; }

  /// Metal has no figure for free memory, nor for other processes.
  Result<DriverFigures> figures() override {
    const AutoreleasePool pool;
    return DriverFigures{.total = gpu_.working_set,
                         .this_process = send(gpu_.device.get(), kCurrentAllocatedSize)};
  }

  Result<std::unique_ptr<DeviceContext>> open() override { return MetalContext::open(gpu_); }

 private:
  Gpu gpu_;
};

Result<Gpu> examine(Object device) {
  // An unknown selector ends the process. The last selector here is as new as any that we send.
  for (const char* selector :
       {kWorkingSetSize.name, kCurrentAllocatedSize.name, kRegistryId.name, kMaxBufferLength.name,
        kNewSharedEvent.name, kHasUnifiedMemory.name}) {
    if (!responds_to(device, selector)) {
      return Error(ErrorCode::unavailable,
                   fmt::format("this macOS is too old: Metal lacks {}", selector));
    }
  }
  Gpu gpu{.device = Owned::retain(device),
          .working_set = send(device, kWorkingSetSize),
          .largest_buffer = send(device, kMaxBufferLength)};
  if (gpu.working_set == 0 || gpu.largest_buffer < kWord) {
    return Error(ErrorCode::unavailable,
                 fmt::format("{} reports no memory", quote(text_of(send(device, kName)))));
  }
  return gpu;
}

FoundDevices find_gpus() {
  const AutoreleasePool pool;
  // The system's default device can be nil where there is no display, but this list is whole.
  const Owned all = Owned::adopt(copy_all_devices());
  Error reason(ErrorCode::unavailable, "Metal finds no GPU");
  std::vector<std::unique_ptr<DeviceDriver>> devices;
  for (Unsigned index = 0; index < send(all.get(), kCount); ++index) {
    if (Result<Gpu> gpu = examine(send(all.get(), kObjectAtIndex, index))) {
      devices.push_back(std::make_unique<MetalDriver>(std::move(*gpu)));
    } else {
      reason = gpu.error();
    }
  }
  if (devices.empty()) {
    return reason;
  }
  return devices;
}

}  // namespace
}  // namespace metal

FoundDevices find_metal() {
  const Status loaded = metal::load_framework();
  return loaded ? metal::find_gpus() : loaded.error();
}

}  // namespace ullage::detail
