#include <algorithm>
#include <atomic>
#include <cctype>
#include <optional>
#include <string>
#include <utility>

#include <fmt/format.h>

#include "backend/amd_architectures.hpp"
#include "backend/cuda_like/gpu_context.hpp"
#include "backend/device.hpp"
#include "backend/hip/hip_gpu.hpp"
#include "backend/hip/hip_queues.hpp"
#include "core/bytes.hpp"
#include "core/file.hpp"
#include "core/text.hpp"

namespace ullage::detail {
namespace hip {
namespace {

class HipContext final : public cuda_like::GpuContext {
 public:
  HipContext(const Api& api, Ordinal ordinal, Bytes total, bool is_unified)
      : gpu_(api, ordinal, total, is_unified) {}

  [[nodiscard]] const cuda_like::Gpu& gpu() const noexcept override { return gpu_; }
  Queues& queues() noexcept override { return queues_; }

  /// HIP has retired its contexts.
  [[nodiscard]] void* native_context() const noexcept override { return nullptr; }

 private:
  Result<Memory> open_shareable(const RoomCheck& /*check_room*/) override {
    return Error(ErrorCode::unavailable,
                 "HIP's memory cannot be shared, since exporting it can crash the kernel");
  }

  // Unlike CUDA, HIP refuses to copy mapped memory that this device was given no access to.
  [[nodiscard]] bool can_read_peers(Address from) const noexcept override {
    const cuda_like::Location here{.id = gpu_.ordinal};
    cuda_like::Flags access = 0;
    const bool is_mapped = gpu_.features.has_virtual_memory &&
                           gpu_.try_call(gpu_.hip.get_access, &access, &here, from) == kSuccess;
    return !is_mapped || access != 0;
  }

  Status copy_from_peer(const cuda_like::Gpu& source, Address from, Address to, Bytes size,
                        Stream stream) override {
    return gpu_.call(gpu_.hip.copy_between_peers, to, gpu_.ordinal, from, source.ordinal, size,
                     stream.handle);
  }

  bool is_pageable(const std::byte* host) override {
    PointerAttributes attributes;
    const Code code = gpu_.try_call(gpu_.hip.get_pointer_attributes, &attributes, host);
    if (code != kSuccess) {
      return code == cuda_like::kInvalidValue;
    }
    return gpu_.hip.version.release >= 6 && attributes.type == kMemoryTypeUnregistered;
  }

  HipGpu gpu_;
  HipQueues queues_{gpu_};
};

/// The bus id of a node in the compute driver's topology.
std::string bus_id_of(std::string_view properties) {
  const std::uint64_t location = number_after(properties, "location_id").value_or(0);
  return fmt::format("{:04x}:{:02x}:{:02x}.{:x}", number_after(properties, "domain").value_or(0),
                     location >> 8, (location >> 3) & 0x1f, location & 7);
}

/// One of the kinds of memory that amdgpu hands out.
struct KernelPool {
  Bytes total = 0;
  Bytes free = 0;
};

/// What Linux's amdgpu driver says of one device, which is truer than what HIP says. A container or
/// WSL may show none of it.
class KernelView {
 public:
  KernelView() = default;

  /// `bus_id` is like `0000:c5:00.0`. `root` is put before every path.
  KernelView(std::string root, std::string bus_id)
      : root_(std::move(root)), bus_id_(std::move(bus_id)) {
    std::transform(bus_id_.begin(), bus_id_.end(), bus_id_.begin(),
                   [](unsigned char letter) { return static_cast<char>(std::tolower(letter)); });
  }

  /// The processor's name, such as `gfx1151`, which `HSA_OVERRIDE_GFX_VERSION` cannot fake here.
  [[nodiscard]] std::optional<std::string> processor() const {
    // A container may not read the nodes of others' devices, so a gap is not the end.
    constexpr int kMostNodes = 128;
    for (int node = 0; node < kMostNodes; ++node) {
      const std::string properties =
          read_text(fmt::format("{}/sys/class/kfd/kfd/topology/nodes/{}/properties", root_, node))
              .value_or("");
      const std::uint64_t target = number_after(properties, "gfx_target_version").value_or(0);
      if (target != 0 && bus_id_of(properties) == bus_id_) {
        return fmt::format("gfx{}{:x}{:x}", target / 10000, target / 100 % 100, target % 100);
      }
    }
    return std::nullopt;
  }

  /// On an APU, what the firmware took out of the machine's memory before Linux started.
  [[nodiscard]] std::optional<KernelPool> vram() const { return pool("vram"); }

  /// A cap on how much of the host's own memory the device may take.
  [[nodiscard]] std::optional<KernelPool> gtt() const { return pool("gtt"); }

 private:
  [[nodiscard]] std::optional<KernelPool> pool(const char* name) const {
    const std::string stem =
        fmt::format("{}/sys/bus/pci/devices/{}/mem_info_{}_", root_, bus_id_, name);
    const std::optional<Bytes> total = read_number(stem + "total");
    const std::optional<Bytes> used = read_number(stem + "used");
    if (!total || !used) {
      return std::nullopt;
    }
    return KernelPool{*total, excess_over(*total, *used)};
  }

  std::string root_;
  std::string bus_id_;
};

/// Where a device's allocations come from.
enum class Source {
  card,       ///< Its own memory.
  carve_out,  ///< An APU's, set aside by the firmware. The host cannot use it.
  gtt,        ///< The host's, up to a cap that the kernel shows.
  host,       ///< The host's, up to a cap that only HIP shows.
};

template <typename Layout>
std::string architecture_in(const Api& api, const Function<Layout*, Ordinal>& get, Ordinal device) {
  Layout properties;
  api.try_call(get, &properties, device);
  properties.architecture.back() = '\0';
  return properties.architecture.data();
}

class HipDriver final : public DeviceDriver {
 public:
  HipDriver(std::shared_ptr<const Api> api, std::string root)
      : loaded_(std::move(api)), api_(*loaded_), root_(std::move(root)) {}

  Status identify(int index) {
    ordinal_ = index;
    std::array<char, 32> bus_id{};
    Status status = ask_for_text(api_.get_name, model_);
    if (status) {
      status = ask_for_text(api_.get_bus_id, bus_id);
    }
    if (status) {
      status = api_.call(api_.get_total, &total_, ordinal_);
    }
    if (status) {
      kernel_ = KernelView(root_, bus_id.data());
      processor_ = find_processor();
      source_ = find_source();
      total_ = kernel_pool().value_or(KernelPool{total_}).total;
    }
    return status;
  }

  [[nodiscard]] DeviceInfo describe() const override {
    DeviceInfo info;
    // Some releases have no name for an APU.
    info.model = model_.front() != '\0' ? model_.data() : processor_;
    info.driver = "HIP " + format_version(api_.version);
    info.unified = is_unified();
    return info;
  }

  Result<DriverFigures> figures() override {
    const std::optional<KernelPool> pool = kernel_pool();
    const Result<Bytes> free =
        pool ? pool->free : HipGpu(api_, ordinal_, total_, is_unified()).free_bytes();
    if (!free) {
      return free.error();
    }
    // HIP can report more as free than it has in all.
    DriverFigures figures{.total = total_};
    (is_unified() ? figures.driver_share : figures.free) = std::min(*free, Bytes{total_});
    return figures;
  }

  /// A thread that has chosen nothing is on the first device, so that alone proves little.
  bool is_current() override {
    Ordinal current = 0;
    return api_.try_call(api_.get_current_device, &current) == kSuccess && current == ordinal_ &&
           (ordinal_ != 0 || is_open_);
  }

  Result<std::unique_ptr<DeviceContext>> open() override {
    is_open_ = true;
    return {std::make_unique<HipContext>(api_, ordinal_, total_, is_unified())};
  }

 private:
  template <std::size_t kSize>
  Status ask_for_text(const Function<char*, int, Ordinal>& get, std::array<char, kSize>& text) {
    return api_.call(get, text.data(), static_cast<int>(kSize - 1), ordinal_);
  }

  [[nodiscard]] std::string find_processor() const {
    if (std::optional<std::string> known = kernel_.processor()) {
      return std::move(*known);
    }
    return processor_in(api_.version.release >= 6
                            ? architecture_in(api_, api_.get_properties, ordinal_)
                            : architecture_in(api_, api_.get_rocm5_properties, ordinal_));
  }

  [[nodiscard]] Source find_source() const {
    // Older runtimes leave the attribute clear on most APUs.
    if (!api_.has(ordinal_, kAttributeIntegrated) && !is_apu_processor(processor_)) {
      return Source::card;
    }
    const std::optional<KernelPool> vram = kernel_.vram();
    const std::optional<KernelPool> gtt = kernel_.gtt();
    // The MI300A has no carve-out: what it calls VRAM is the host's memory too.
    if (!vram || !gtt || processor_.starts_with("gfx94")) {
      return Source::host;
    }
    // An APU uses VRAM or GTT. Recent kernels take the larger, and HIP's total then shows it.
    return gtt->total > vram->total && total_ > vram->total ? Source::gtt : Source::carve_out;
  }

  [[nodiscard]] std::optional<KernelPool> kernel_pool() const {
    if (source_ == Source::carve_out) {
      return kernel_.vram();
    }
    return source_ == Source::gtt ? kernel_.gtt() : std::nullopt;
  }

  [[nodiscard]] bool is_unified() const noexcept {
    return source_ == Source::gtt || source_ == Source::host;
  }

  std::shared_ptr<const Api> loaded_;
  const Api& api_;
  std::string root_;
  Ordinal ordinal_ = 0;
  std::size_t total_ = 0;
  std::array<char, 256> model_{};
  std::string processor_;
  KernelView kernel_;
  Source source_ = Source::card;
  std::atomic<bool> is_open_ = false;
};

}  // namespace
}  // namespace hip

FoundDevices find_hip() {
  return find_hip_under("");
}

FoundDevices find_hip_under(const std::string& root) {
  return cuda_like::list_devices<hip::HipDriver>(hip::Api::load(), root);
}

}  // namespace ullage::detail
