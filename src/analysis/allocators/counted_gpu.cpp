#include "analysis/allocators/counted_gpu.hpp"

#ifdef ULLAGE_HOST_ONLY

#include "backend/simulated/simulated_backend.hpp"

namespace ullage::detail::analysis {

std::unique_ptr<Backend> make_counted_gpu(Bytes /*budget*/, bool /*is_cuda*/) {
  return std::make_unique<SimulatedBackend>();
}

std::optional<std::uint64_t> counted_gpu_calls() noexcept {
  return std::nullopt;
}

}  // namespace ullage::detail::analysis

#else

#include "backend/cuda_like/gpu_pages.hpp"

namespace ullage::detail::analysis {
namespace {

using cuda_like::Code;
using cuda_like::kSuccess;

// A driver's functions take no context.
thread_local std::uint64_t driver_call_count = 0;
thread_local Address next_gpu_address = kGiB;

class CountingDriver final : public cuda_like::Api {
 public:
  CountingDriver() noexcept : Api("replay") {
    exchange_capture_mode.call = [](int* /*mode*/) { return kSuccess; };
    get_granularity.call = [](std::size_t* granularity, auto... /*rest*/) {
      *granularity = 2 * kMiB;
      return kSuccess;
    };
    get_memory_info.call = [](std::size_t* unused, std::size_t* total) {
      *unused = kMaxSize;
      *total = kMaxSize;
      return kSuccess;
    };
    reserve_addresses.call = [](cuda_like::Pointer* address, std::size_t size,
                                std::size_t alignment, auto... /*rest*/) {
      *address = round_up(next_gpu_address, alignment);
      next_gpu_address = *address + size;
      return count();
    };
    free_addresses.call = count;
    create_handle.call = count;
    release_handle.call = count;
    map.call = count;
    unmap.call = count;
    set_access.call = count;
  }

 private:
  template <typename... Arguments>
  static Code count(Arguments... /*arguments*/) noexcept {
    ++driver_call_count;
    return kSuccess;
  }

  [[nodiscard]] const char* words_for(Code /*code*/) const noexcept override { return nullptr; }
};

class CountedGpu final : public cuda_like::Gpu {
 public:
  CountedGpu(const CountingDriver& driver, bool is_cuda) noexcept
      : Gpu(driver, 0,
            {.total = kMaxSize,
             .has_virtual_memory = true,
             .aligns_reservations = true,
             .mixes_page_sizes = is_cuda,
             .unmaps_runs = is_cuda}) {}

  [[nodiscard]] Status reach(const Gpu& /*owner*/) const override { return {}; }

 private:
  [[nodiscard]] Switch enter() const noexcept override { return {}; }
  void leave(const Switch& /*made*/) const noexcept override {}
};

}  // namespace

std::unique_ptr<Backend> make_counted_gpu(Bytes budget, bool is_cuda) {
  static const CountingDriver driver;
  static const CountedGpu cuda(driver, true);
  static const CountedGpu hip(driver, false);
  next_gpu_address = kGiB;
  cuda_like::Mapper mapper = cuda_like::Mapper::create(is_cuda ? cuda : hip, {}).value();
  return std::make_unique<cuda_like::GpuPages>(std::move(mapper), budget);
}

std::optional<std::uint64_t> counted_gpu_calls() noexcept {
  return driver_call_count;
}

}  // namespace ullage::detail::analysis

#endif
