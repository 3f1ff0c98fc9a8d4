#include "backend/cuda/cuda_device.hpp"

#include <utility>

#include "backend/cuda/cuda_context.hpp"
#include "backend/cuda_like/gpu_context.hpp"
#include "backend/cuda_like/probe.hpp"
#include "backend/nvml/nvml.hpp"

namespace ullage::detail {
namespace cuda {
namespace {

class CudaDriver final : public DeviceDriver {
 public:
  explicit CudaDriver(std::shared_ptr<const Api> api) : api_(std::move(api)) {}

  Status identify(int index) {
    Status status = api_->call(api_->get_device, &ordinal_, index);
    if (status) {
      const auto room = static_cast<int>(model_.size() - 1);
      status = api_->call(api_->get_name, model_.data(), room, ordinal_);
    }
    if (status) {
      status = api_->call(api_->get_uuid, &uuid_, ordinal_);
    }
    return status ? api_->call(api_->get_total, &total_, ordinal_) : status;
  }

  [[nodiscard]] DeviceInfo describe() const override {
    DeviceInfo info;
    info.model = model_.data();
    info.driver = "CUDA " + format_version(api_->driver_version);
    info.unified = is_integrated();
    return info;
  }

  Result<DriverFigures> figures() override {
    const Result<Reading> reading = read_without_context();
    if (!reading) {
      return reading.error();
    }
    DriverFigures figures{total_, reading->free, reading->this_process};
    // Only the context knows of a limit under MPS. On an integrated device the host knows better.
    if (!is_integrated() && (reading->has_context || !reading->free)) {
      const Result<Bytes> free = ask_context_for_free_bytes();
      if (!free && !reading->free) {
        return free.error();
      }
      figures.free = free ? *free : reading->free;
      figures.this_process = reading->has_context ? reading->this_process : std::nullopt;
    }
    return figures;
  }

  std::optional<Bytes> held_by_process() override {
    const Result<Reading> reading = read_without_context();
    return reading ? reading->this_process : std::nullopt;
  }

  std::optional<Bytes> held_by_all() override {
    if (!is_current()) {
      return std::nullopt;
    }
    int mode = cuda_like::kCaptureModeRelaxed;
    std::size_t free = 0;
    std::size_t total = 0;
    api_->try_call(api_->exchange_capture_mode, &mode);
    const Code code = api_->try_call(api_->get_memory_info, &free, &total);
    api_->try_call(api_->exchange_capture_mode, &mode);
    return code == kSuccess ? std::optional(excess_over(total, free)) : std::nullopt;
  }

  Status try_virtual_memory() override {
    const Result<Context> context = retain_context();
    if (!context) {
      return context.error();
    }
    Status status = cuda_like::probe_virtual_memory(CudaGpu(*api_, ordinal_, total_, *context));
    api_->release_primary_context.call(ordinal_);
    return status;
  }

  /// Any context on the device counts, not only the primary.
  bool is_current() override {
    Context context = nullptr;
    if (api_->get_current_context.call(&context) != kSuccess || context == nullptr) {
      return false;
    }
    Ordinal ordinal = 0;
    return api_->get_current_device.call(&ordinal) == kSuccess && ordinal == ordinal_;
  }

  Result<std::unique_ptr<DeviceContext>> open() override {
    const Result<Context> context = retain_context();
    if (!context) {
      return context.error();
    }
    return {std::make_unique<CudaContext>(*api_, ordinal_, total_, *context)};
  }

 private:
  /// What can be learnt with no context.
  struct Reading {
    bool has_context = false;
    std::optional<Bytes> free;
    std::optional<Bytes> this_process;
  };

  Result<Reading> read_without_context() {
    const Result<bool> had_context = has_context();
    if (!had_context) {
      return had_context.error();
    }
    const nvml::Usage managed = nvml::read(uuid_);
    // A context that was made meanwhile would pass for a stranger's.
    const Result<bool> has_it_now = has_context();
    const bool is_steady = has_it_now && *has_it_now == *had_context;
    return Reading{*had_context, managed.free,
                   is_steady ? own_entry_.bytes_in(managed, *had_context) : std::nullopt};
  }

  Result<bool> has_context() {
    unsigned flags = 0;
    int is_active = 0;
    const Status status = api_->call(api_->get_primary_context_state, ordinal_, &flags, &is_active);
    if (!status) {
      return status.error();
    }
    return is_active != 0;
  }

  [[nodiscard]] bool is_integrated() const { return api_->has(ordinal_, kAttributeIntegrated); }

  Result<Context> retain_context() {
    Context context = nullptr;
    const Status status = api_->call(api_->retain_primary_context, &context, ordinal_);
    if (!status) {
      return status.error();
    }
    return context;
  }

  Result<Bytes> ask_context_for_free_bytes() {
    const Result<Context> context = retain_context();
    if (!context) {
      return context.error();
    }
    Result<Bytes> free = CudaGpu(*api_, ordinal_, cuda_like::Features{}, *context).free_bytes();
    api_->release_primary_context.call(ordinal_);
    return free;
  }

  std::shared_ptr<const Api> api_;
  Ordinal ordinal_ = 0;
  std::size_t total_ = 0;
  std::array<char, 256> model_{};
  Uuid uuid_{};
  nvml::OwnEntry own_entry_;
};

}  // namespace
}  // namespace cuda

FoundDevices find_cuda() {
  const auto api = cuda::Api::load();
  if (!api) {
    return api.error();
  }
  return cuda_like::list_devices(**api, [&] { return std::make_unique<cuda::CudaDriver>(*api); });
}

}  // namespace ullage::detail
