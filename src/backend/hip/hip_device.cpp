#include "backend/hip/hip_device.hpp"

#include <algorithm>
#include <atomic>
#include <utility>

#include "backend/amd_architectures.hpp"
#include "backend/cuda_like/gpu_context.hpp"
#include "backend/hip/hip_context.hpp"
#include "backend/hip/kernel_view.hpp"

namespace ullage::detail {
namespace hip {
namespace {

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
  const auto api = hip::Api::load();
  if (!api) {
    return api.error();
  }
  return cuda_like::list_devices(**api,
                                 [&] { return std::make_unique<hip::HipDriver>(*api, root); });
}

}  // namespace ullage::detail
