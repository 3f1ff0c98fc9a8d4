#pragma once

#include <c10/core/impl/GPUTrace.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <functional>
#include <mutex>
#include <vector>

#include "history.hpp"
#include "refusals.hpp"
#include "users_source.hpp"

namespace ullage::pytorch {

/// Only the driver can tell. The runtime would make a context current in order to answer.
inline bool thread_has_context() {
  static const auto get_current =
      reinterpret_cast<int (*)(void**)>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuCtxGetCurrent"));
  void* context = nullptr;
  return get_current(&context) == 0 && context != nullptr;
}

/// Whether PyTorch made the stream, and so never destroys it. The id of any other is its handle.
inline bool is_pytorchs_own(c10::cuda::CUDAStream stream) {
  return stream.stream() == nullptr ||
         stream.id() != reinterpret_cast<c10::StreamId>(stream.stream());
}

/// One device: its allocator, and what PyTorch adds to that. Thread-safe, and never destroyed.
class Gpu {
 public:
  using Filter = std::function<bool(cudaStream_t)>;
  using Observer = caching::OutOfMemoryObserver;

  Gpu(c10::DeviceIndex index, torch_abi::DeviceAllocator& allocator, std::size_t total)
      : allocator_(allocator), index_(index), total_(total), history_(index) {}

  [[nodiscard]] torch_abi::DeviceAllocator& allocator() const noexcept { return allocator_; }
  [[nodiscard]] c10::DeviceIndex index() const noexcept { return index_; }
  [[nodiscard]] History& history() noexcept { return history_; }

  /// The hot path, on the current stream. It gives null if the request needs `allocate`.
  void* try_allocate(std::size_t size) {
    if (!is_plain()) [[unlikely]] {
      return nullptr;
    }
    const auto id = static_cast<std::size_t>(c10::cuda::getCurrentCUDAStream(index_).id());
    if (id == 0) {
      return allocator_.try_allocate(size, /*stream=*/nullptr);
    }
    cudaStream_t handle =
        id < handles_.size() ? handles_[id].load(std::memory_order_relaxed) : nullptr;
    return handle != nullptr ? allocator_.try_allocate(size, handle) : nullptr;
  }

  void* allocate(std::size_t size, c10::cuda::CUDAStream stream) {
    const bool lasts = is_pytorchs_own(stream);
    if (const auto id = static_cast<std::size_t>(stream.id()); lasts && id < handles_.size()) {
      handles_[id] = stream.stream();
    }
    return allocate({size, stream.stream(), lasts});
  }

  void* allocate(torch_abi::Request request) {
    request.stream_lasts = request.stream_lasts && !keeps_to_segments_;
    void* address = request.stream_lasts && is_plain()
                        ? allocator_.try_allocate(request.size, request.stream)
                        : nullptr;
    return address != nullptr ? address : allocate_off_hot_path(request);
  }

  /// A block that can be shared, to take the place of a live one.
  void* allocate_replacement(const void* address, std::size_t size) {
    return allocate_off_hot_path({.size = size, .replaces = address});
  }

  /// The hot path. It returns false if that is no block here, or if others must hear of its free.
  bool try_deallocate(void* address) { return is_plain() && allocator_.deallocate(address); }

  /// Returns whether that was a live block here.
  bool deallocate(void* address) {
    return is_plain() ? allocator_.deallocate(address) : deallocate_and_report(address);
  }

  /// Call it after any change to the history's options or trackers.
  void follow_history() {
    const std::lock_guard guard(mutex_);
    allocator_.set_listener(history_.wants_events() ? &history_ : nullptr);
    choose_path();
  }

  /// From now on every block comes from a plain segment, which NCCL can register.
  void keep_to_segments() {
    const std::lock_guard guard(mutex_);
    keeps_to_segments_ = true;
    choose_path();
  }

  void begin_route(PrivatePoolId pool, Filter filter) {
    // A capture may follow, during which the allocator could not try out the driver.
    allocator_.prepare();
    const bool is_capture = stands_for_capture(filter);
    const std::lock_guard guard(mutex_);
    TORCH_CHECK(route_to(pool) == routes_.end(),
                "beginAllocateToPool: already recording to mempool_id");
    allocator_.add_user(pool, nullptr);
    routes_.insert(routes_.begin(), {pool, std::move(filter), is_capture});
    if (is_capture) {
      begin_capture_while_locked();
    }
    choose_path();
  }

  /// Its graph's pool has a route by now.
  void begin_capture() {
    const std::lock_guard guard(mutex_);
    begin_capture_while_locked();
  }

  void end_route(PrivatePoolId pool) {
    const std::lock_guard guard(mutex_);
    const auto route = route_to(pool);
    TORCH_CHECK(route != routes_.end(), "endAllocatePool: not currently recording to mempool_id");
    if (route->is_capture) {
      allocator_.end_capture();
    }
    routes_.erase(route);
    choose_path();
  }

  void add_observer(Observer observer) {
    const std::lock_guard guard(mutex_);
    observers_.push_back(std::move(observer));
  }

  [[nodiscard]] double fraction() const noexcept { return fraction_; }

  void set_fraction(double fraction) {
    TORCH_CHECK(0 <= fraction && fraction <= 1, "invalid fraction:", fraction,
                ". Please set within [0, 1].");
    fraction_ = fraction;
    allocator_.set_limit(
        fraction < 1 ? static_cast<std::size_t>(fraction * static_cast<double>(total_)) : SIZE_MAX);
  }

 private:
  struct Route {
    PrivatePoolId pool;
    Filter filter;
    bool
        is_capture;  ///< Whether the allocator takes it for a capture, of which nothing else tells.
  };

  /// Whether nothing but the allocator needs to hear of a block.
  [[nodiscard]] bool is_plain() const {
    return is_plain_.load(std::memory_order_relaxed) && !c10::impl::GPUTrace::haveState &&
           !c10::memoryProfilingEnabled();
  }

  void begin_capture_while_locked() {
    for (const Route& route : routes_) {
      allocator_.set_option(route.pool, torch_abi::PoolOption::may_serve_a_graph, true);
    }
    allocator_.begin_capture();
  }

  void choose_path() {
    is_plain_ = routes_.empty() && !history_.wants_events() && !keeps_to_segments_;
  }

  std::vector<Route>::iterator route_to(PrivatePoolId pool) {
    return std::find_if(routes_.begin(), routes_.end(),
                        [&](const Route& route) { return route.pool == pool; });
  }

  PrivatePoolId pool_for(void* stream) {
    const std::lock_guard guard(mutex_);
    const auto route = std::find_if(routes_.begin(), routes_.end(), [&](const Route& each) {
      return each.filter(static_cast<cudaStream_t>(stream));
    });
    return route != routes_.end() ? route->pool : kNoPool;
  }

  [[gnu::noinline]] void* allocate_off_hot_path(torch_abi::Request request) {
    // Libraries rely on `cudaMalloc` to give a context to a thread that has none.
    C10_CUDA_CHECK(c10::cuda::SetDevice(index_, /*force=*/!thread_has_context()));
    const History::Scope scope(history_, caching::RecordContext::STATE);
    request.pool = pool_for(request.stream);
    torch_abi::Failure refusal;
    void* address = allocator_.allocate(request, refusal);
    if (address == nullptr && refusal.is_out_of_memory && ask_others_to_free()) {
      address = allocator_.allocate(request, refusal);
    }
    if (address == nullptr) {
      UsersSource::rethrow_failure();
      fail(request, refusal);
    }
    if (c10::memoryProfilingEnabled()) {
      const torch_abi::Usage usage = allocator_.usage(address);
      c10::reportMemoryUsageToProfiler(address, static_cast<std::int64_t>(usage.block),
                                       usage.allocated, usage.reserved, device());
    }
    if (const c10::impl::PyInterpreter* sanitizer = c10::impl::GPUTrace::get_trace()) {
      (*sanitizer)
          ->trace_gpu_memory_allocation(c10::kCUDA, reinterpret_cast<std::uintptr_t>(address));
    }
    return address;
  }

  [[gnu::noinline]] bool deallocate_and_report(void* address) {
    if (allocator_.is_inherited()) {
      return true;
    }
    const torch_abi::Usage usage = allocator_.usage(address);
    if (usage.block == 0) {
      return false;
    }
    if (const c10::impl::PyInterpreter* sanitizer = c10::impl::GPUTrace::get_trace()) {
      (*sanitizer)
          ->trace_gpu_memory_deallocation(c10::kCUDA, reinterpret_cast<std::uintptr_t>(address));
    }
    if (c10::memoryProfilingEnabled()) {
      c10::reportMemoryUsageToProfiler(address, -static_cast<std::int64_t>(usage.block),
                                       usage.allocated - usage.block, usage.reserved, device());
    }
    const History::Scope scope(history_, caching::RecordContext::ALL);
    return allocator_.deallocate(address);
  }

  static bool ask_others_to_free() {
    bool has_freed = false;
    for (const std::string& name : c10::FreeCudaMemoryCallbacksRegistry()->Keys()) {
      has_freed = c10::FreeCudaMemoryCallbacksRegistry()->Create(name)->Execute() || has_freed;
    }
    return has_freed;
  }

  [[noreturn]] void fail(const torch_abi::Request& request, const torch_abi::Failure& refusal) {
    TORCH_CHECK(refusal.is_out_of_memory, "CUDA error: ", refusal.cause_and_cure);
    const torch_abi::Usage usage = allocator_.usage(nullptr);
    allocator_.count_refusal(request, refusal);
    history_.add(History::Entry::OOM, {.address = refusal.free_bytes,
                                       .size = request.size,
                                       .stream = request.stream,
                                       .pool = request.pool});
    if (c10::memoryProfilingEnabled()) {
      c10::reportOutOfMemoryToProfiler(static_cast<std::int64_t>(request.size), usage.allocated,
                                       usage.reserved, device());
    }
    // An observer may call back, as to take a snapshot.
    for (const Observer& observer : observers()) {
      observer(index_, request.size, refusal.allowed_bytes, refusal.free_bytes);
    }
    throw_out_of_memory(index_, total_, request.size, usage, refusal);
  }

  std::vector<Observer> observers() {
    const std::lock_guard guard(mutex_);
    return observers_;
  }

  [[nodiscard]] c10::Device device() const { return {c10::kCUDA, index_}; }

  torch_abi::DeviceAllocator& allocator_;
  std::atomic<bool> is_plain_ = true;
  std::atomic<bool> keeps_to_segments_ = false;

  /// The handles of PyTorch's own streams by their ids, since asking for one is slow. The
  /// default stream's id is 0.
  std::array<std::atomic<cudaStream_t>, 1024> handles_{};
  const c10::DeviceIndex index_;
  const std::size_t total_;
  std::atomic<double> fraction_ = 1;
  History history_;

  std::mutex mutex_;
  std::vector<Route> routes_;  ///< The newest first.
  std::vector<Observer> observers_;
};

}  // namespace ullage::pytorch
