#include "allocator.hpp"

#include <c10/cuda/CUDAGuard.h>
#include <c10/util/env.h>
#include <cuda_runtime_api.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <utility>

namespace ullage::pytorch {
namespace {

/// A deleter is given nothing but the address.
Allocator* installed = nullptr;

/// A free does not say which device it is for. Most processes use one, so this is tried first.
std::atomic<Gpu*> likely_owner = nullptr;

struct Checkpoint final : caching::AllocatorState {
  PrivatePoolId pool;
  std::vector<torch_abi::SavedBlock> blocks;
};

void put_in_place(caching::CUDAAllocator& allocator) {
  caching::allocator = &allocator;
  // `torch.accelerator` looks here. PyTorch's own has this priority, and the later of equals wins.
  c10::SetAllocator(c10::kCUDA, &allocator, /*priority=*/1);
}

/// PyTorch's checked calls cost as much as the rest of an allocation, so only a failure gets one.
c10::DeviceIndex current_device() {
  c10::DeviceIndex device = 0;
  return c10::cuda::GetDevice(&device) == cudaSuccess ? device : c10::cuda::current_device();
}

constexpr const char* kNcclRegistration = "TORCH_NCCL_USE_TENSOR_REGISTER_ALLOCATOR_HOOK";

/// PyTorch also reads the variable without its prefix.
bool nccl_registers_segments() {
  const auto is_on = [](const char* name) {
    const std::string value = c10::utils::get_env(name).value_or("");
    return !value.empty() && std::string_view("1tTyY").find(value.front()) != std::string::npos;
  };
  return is_on(kNcclRegistration) || is_on("NCCL_USE_TENSOR_REGISTER_ALLOCATOR_HOOK");
}

std::uintptr_t number_of(const void* address) {
  return reinterpret_cast<std::uintptr_t>(address);
}

void* pointer_to(std::uintptr_t address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace

void Allocator::install(torch_abi::FindAllocator find_allocator) {
  installed = new Allocator(*caching::get(), find_allocator);
  put_in_place(*installed);
}

void Allocator::remove() {
  put_in_place(installed->native());
}

const std::string& Allocator::problem() {
  return installed->problem_;
}

void Allocator::init(int device_count) {
  native().init(device_count);
  if (nccl_registers_segments()) {
    problem_ = std::string(kNcclRegistration) + " is set, and NCCL cannot register pages that move";
    put_in_place(native());
    return;
  }
  while (std::cmp_less(gpus_.size(), device_count)) {
    const auto index = static_cast<Index>(gpus_.size());
    cudaDeviceProp properties{};
    C10_CUDA_CHECK(cudaGetDeviceProperties(&properties, index));
    torch_abi::DeviceAllocator* allocator =
        find_allocator_(index, properties.totalGlobalMem, problem_);
    if (allocator == nullptr) {
      put_in_place(native());
      return;
    }
    gpus_.push_back(std::make_unique<Gpu>(index, *allocator, properties.totalGlobalMem));
    gpus_.back()->set_fraction(configured_fraction());
    likely_owner = gpus_.front().get();
  }
}

[[gnu::flatten]] c10::DataPtr Allocator::allocate(std::size_t size) {
  if (is_enabled_.load(std::memory_order_relaxed) && size != 0) [[likely]] {
    // With one GPU there is no need to ask which is current, and that is a call to the runtime.
    const Index device = gpus_.size() == 1 ? Index{0} : current_device();
    const auto place = static_cast<unsigned char>(device);
    if (void* address = place < gpus_.size() ? gpus_[place]->try_allocate(size) : nullptr)
        [[likely]] {
      return {address, address, delete_block, c10::Device(c10::kCUDA, device)};
    }
  }
  return allocate_off_hot_path(size);
}

[[gnu::noinline]] c10::DataPtr Allocator::allocate_off_hot_path(std::size_t size) {
  if (!is_enabled_) {
    return native().allocate(size);
  }
  const c10::cuda::CUDAStream stream = c10::cuda::getCurrentCUDAStream(current_device());
  void* address = size != 0 ? gpu(stream.device_index()).allocate(size, stream) : nullptr;
  return {address, address, delete_block, stream.unwrap().device()};
}

c10::DeleterFnPtr Allocator::raw_deleter() const {
  return is_enabled_ ? delete_block : native().raw_deleter();
}

void* Allocator::raw_alloc(std::size_t size) {
  return allocate(size).release_context();
}

void* Allocator::raw_alloc_with_stream(std::size_t size, cudaStream_t stream) {
  if (size == 0 || !is_enabled_) {
    return raw_alloc(size);
  }
  const c10::cuda::CUDAStream current = c10::cuda::getCurrentCUDAStream(current_device());
  Gpu& owner = gpu(current.device_index());
  const bool lasts = stream == nullptr || (stream == current.stream() && is_pytorchs_own(current));
  return owner.allocate({size, stream, lasts});
}

void Allocator::raw_delete(void* address) {
  if (!deallocate(address)) {
    TORCH_CHECK(!is_enabled_, "invalid device pointer: ", address);
    native().raw_delete(address);
  }
}

void Allocator::recordStream(const c10::DataPtr& block, c10::cuda::CUDAStream stream) {
  // What is empty, uncached or another process's is never reused here.
  if (block.get() == nullptr || block.get_deleter() != delete_block) {
    return;
  }
  torch_abi::DeviceAllocator& user = gpu(stream.device_index()).allocator();
  const auto record = [&](const std::unique_ptr<Gpu>& each) {
    return each->allocator().record_stream(block.get(), user, stream);
  };
  TORCH_CHECK(std::any_of(gpus_.begin(), gpus_.end(), record),
              "invalid device pointer: ", block.get());
}

void* Allocator::getBaseAllocation(void* address, std::size_t* size) {
  Gpu* owner = owner_of(address);
  TORCH_CHECK(owner != nullptr, "invalid device pointer: ", address);
  const std::vector<torch_abi::SegmentView> segments = owner->allocator().segments();
  const auto segment = std::find_if(segments.rbegin(), segments.rend(), [&](const auto& each) {
    return each.address <= number_of(address);
  });
  if (size != nullptr) {
    *size = segment->size;
  }
  return pointer_to(segment->address);
}

void Allocator::emptyCache(PoolId pool) {
  for (const std::unique_ptr<Gpu>& each : gpus_) {
    const History::Scope scope(each->history(), caching::RecordContext::ALL);
    each->allocator().empty_cache(pool);
  }
  UsersSource::rethrow_failure();
}

void Allocator::cacheInfo(Index device, std::size_t* largest) {
  *largest = std::max(*largest, gpu(device).allocator().largest_block());
}

/// While it is off, PyTorch's own passes each request straight to the driver.
void Allocator::enable(bool value) {
  native().enable(value);
  is_enabled_ = value;
}

std::vector<caching::StreamSegmentSize> Allocator::getExpandableSegmentSizes(Index device) {
  std::map<std::pair<void*, bool>, std::size_t> totals;
  for (const torch_abi::SegmentView& segment : gpu(device).allocator().segments()) {
    if (segment.is_run_of_pages) {
      totals[{segment.stream, !segment.is_large}] += segment.size;
    }
  }
  std::vector<caching::StreamSegmentSize> sizes;
  sizes.reserve(totals.size());
  for (const auto& [kind, size] : totals) {
    sizes.emplace_back(static_cast<cudaStream_t>(kind.first), kind.second, size);
  }
  return sizes;
}

caching::SnapshotInfo Allocator::complete_snapshot(caching::SnapshotInfo info, PoolId pool,
                                                   bool has_traces) {
  info.device_traces.clear();
  const auto to_nanoseconds = clock_.makeConverter();
  for (const std::unique_ptr<Gpu>& each : gpus_) {
    History& history = each->history();
    std::size_t active = 0;
    for (const torch_abi::SegmentView& view : each->allocator().segments()) {
      if (pool != kNoPool && pool != view.pool) {
        continue;
      }
      caching::SegmentInfo& segment =
          info.segments.emplace_back(to_segment_info(view, each->index()));
      for (std::size_t place = 0; place < view.blocks.size(); ++place) {
        segment.blocks[place].context_when_allocated =
            history.context_of(view.blocks[place].address);
      }
      active += segment.active_size;
    }
    history.add(History::Entry::SNAPSHOT, {.size = active, .pool = pool});
    if (has_traces) {
      for (History::Entry& entry : info.device_traces.emplace_back(history.entries())) {
        entry.time_.t_ = to_nanoseconds(entry.time_.approx_t_) / 1000;
      }
    }
  }
  return info;
}

void Allocator::record_history(bool enabled, caching::CreateContextFn gather,
                               std::size_t most_entries, caching::RecordContext when, bool clears,
                               const Actions& skipped) {
  for (const std::unique_ptr<Gpu>& each : gpus_) {
    each->history().configure({enabled, gather, most_entries, when, skipped}, clears);
    each->follow_history();
  }
}

Context Allocator::getContextForPointer(const void* address) {
  Gpu* owner = owner_of(address);
  return owner != nullptr ? owner->history().context_of(number_of(address)) : nullptr;
}

void Allocator::popCompileContext() {
  if (!thread_notes().compile_contexts.empty()) {
    thread_notes().compile_contexts.pop_back();
  }
}

void Allocator::add_to_history(History::Entry::Action action, const void* address,
                               const std::string& text) {
  Gpu* owner = owner_of(address);
  TORCH_CHECK(owner != nullptr, "invalid device pointer: ", address);
  const History::Scope scope(owner->history(), caching::RecordContext::ALLOC);
  const std::size_t size = owner->allocator().usage(address).block;
  owner->history().add(action, {.address = number_of(address), .size = size}, &text);
}

void Allocator::attachAllocatorTraceTracker(caching::AllocatorTraceTracker tracker) {
  for (const std::unique_ptr<Gpu>& each : gpus_) {
    // NCCL's process group begins with this call, so the variable was set after CUDA had started.
    if (nccl_registers_segments()) {
      each->keep_to_segments();
    }
    each->history().add_tracker(tracker);
    each->follow_history();
  }
}

void Allocator::attachOutOfMemoryObserver(caching::OutOfMemoryObserver observer) {
  for (const std::unique_ptr<Gpu>& each : gpus_) {
    each->add_observer(observer);
  }
}

void Allocator::createOrIncrefPool(Index device, PoolId pool,
                                   std::shared_ptr<CUDAAllocator> source) {
  gpu(device).allocator().add_user(
      pool, source ? std::make_shared<UsersSource>(std::move(source)) : nullptr);
}

void Allocator::setUseOnOOM(Index device, PoolId pool, bool lends) {
  gpu(device).allocator().set_option(pool, torch_abi::PoolOption::lends_on_shortage, lends);
}

void Allocator::setNoSplit(Index device, PoolId pool) {
  gpu(device).allocator().set_option(pool, torch_abi::PoolOption::never_splits, true);
}

bool Allocator::checkPoolLiveAllocations(Index device, PoolId pool,
                                         const std::unordered_set<void*>& expected) {
  const std::vector<torch_abi::SavedBlock> live = gpu(device).allocator().live_blocks_of(pool);
  const auto is_expected = [&](const torch_abi::SavedBlock& block) {
    return expected.contains(pointer_to(block.address));
  };
  return live.size() == expected.size() && std::all_of(live.begin(), live.end(), is_expected);
}

std::shared_ptr<caching::AllocatorState> Allocator::getCheckpointState(Index device, PoolId pool) {
  TORCH_CHECK(getPoolUseCount(device, pool) > 0, "Could not find pool of id");
  auto checkpoint = std::make_shared<Checkpoint>();
  checkpoint->pool = pool;
  checkpoint->blocks = gpu(device).allocator().live_blocks_of(pool);
  return checkpoint;
}

caching::CheckpointDelta Allocator::setCheckpointPoolState(
    Index device, std::shared_ptr<caching::AllocatorState> state) {
  const auto* checkpoint = dynamic_cast<const Checkpoint*>(state.get());
  TORCH_CHECK(checkpoint != nullptr, "that checkpoint is of another allocator's pool");
  Gpu& owner = gpu(device);
  const History::Scope scope(owner.history(), caching::RecordContext::STATE);
  caching::CheckpointDelta delta;
  for (const torch_abi::SavedBlock& block : owner.allocator().live_blocks_of(checkpoint->pool)) {
    delta.ptrs_freed.push_back(pointer_to(block.address));
  }
  TORCH_CHECK(
      owner.allocator().restore(checkpoint->pool, checkpoint->blocks),
      "the checkpoint cannot be restored: its pool has been released, or is being captured into");
  for (const torch_abi::SavedBlock& block : checkpoint->blocks) {
    void* address = pointer_to(block.address);
    delta.dataptrs_allocd.emplace_back(address, address, delete_block,
                                       c10::Device(c10::kCUDA, device));
  }
  return delta;
}

void Allocator::copy_data(void* target, const void* source, std::size_t size) const {
  native().copy_data(target, source, size);
}

void Allocator::enablePeerAccess(Index device, Index owner) {
  native().enablePeerAccess(device, owner);
  const std::string failure = gpu(owner).allocator().allow_access_from(device);
  TORCH_CHECK(failure.empty(), "CUDA error: ", failure);
}

cudaError_t Allocator::memcpyAsync(void* target, int target_device, const void* source,
                                   int source_device, std::size_t size, cudaStream_t stream,
                                   bool has_peer_access) {
  if (has_peer_access || target_device == source_device) {
    return cudaMemcpyAsync(target, source, size, cudaMemcpyDeviceToDevice, stream);
  }
  // Without peer access, the plain copy fails on mapped memory.
  return cudaMemcpyPeerAsync(target, target_device, source, source_device, size, stream);
}

void Allocator::make_shareable(c10::StorageImpl& storage, const char* obstacle) {
  // Two threads may send one tensor.
  static std::mutex moving;
  const std::lock_guard guard(moving);
  const c10::DataPtr& block = storage.data_ptr();
  if (block.get() == nullptr || storage.nbytes() == 0 || block.get_deleter() != delete_block) {
    return;
  }
  Gpu& owner = installed->gpu(block.device().index());
  const torch_abi::Sharing sharing = owner.allocator().sharing_of(block.get());
  if (sharing == torch_abi::Sharing::as_it_is) {
    return;
  }
  if (sharing == torch_abi::Sharing::held_by_a_graph) {
    obstacle = "a graph may be using it. Send a clone, or send it before the capture";
  }
  if (obstacle != nullptr) {
    refuse(c10::str("send this tensor to another process: that moves it, and ", obstacle).c_str());
  }
  const c10::cuda::CUDAGuard on_its_device(block.device());
  void* address = owner.allocate_replacement(block.get(), storage.nbytes());
  c10::DataPtr moved(address, address, delete_block, block.device());
  // Any stream may be writing to it, and any may use it next.
  c10::cuda::device_synchronize();
  C10_CUDA_CHECK(cudaMemcpy(address, block.get(), storage.nbytes(), cudaMemcpyDeviceToDevice));
  c10::cuda::device_synchronize();
  storage.set_data_ptr_noswap(std::move(moved));
}

caching::ShareableHandle Allocator::shareIpcHandle(void* address) {
  Gpu* owner = owner_of(address);
  TORCH_CHECK(owner != nullptr, "invalid device pointer: ", address);
  if (owner->allocator().sharing_of(address) != torch_abi::Sharing::as_it_is) {
    refuse("share mapped memory with another process");
  }
  void* segment = getBaseAllocation(address, nullptr);
  cudaIpcMemHandle_t handle{};
  C10_CUDA_CHECK(cudaIpcGetMemHandle(&handle, segment));
  // Every release takes a bare handle for one of `cudaMalloc`'s.
  return {static_cast<std::ptrdiff_t>(number_of(address) - number_of(segment)),
          std::string(std::begin(handle.reserved), std::end(handle.reserved))};
}

[[gnu::flatten]] void Allocator::delete_block(void* address) {
  Gpu* likely = likely_owner.load(std::memory_order_relaxed);
  if (likely == nullptr || !likely->try_deallocate(address)) [[unlikely]] {
    installed->delete_off_hot_path(address);
  }
}

[[gnu::noinline]] void Allocator::delete_off_hot_path(void* address) {
  TORCH_CHECK(deallocate(address), "invalid device pointer: ", address);
}

bool Allocator::deallocate(void* address) {
  if (address == nullptr) {
    return true;
  }
  for (const std::unique_ptr<Gpu>& each : gpus_) {
    if (each->deallocate(address)) {
      likely_owner.store(each.get(), std::memory_order_relaxed);
      return true;
    }
  }
  return false;
}

Gpu& Allocator::gpu(Index device) {
  const auto place = static_cast<std::size_t>(static_cast<unsigned char>(device));
  TORCH_CHECK(place < gpus_.size(), "Invalid device argument ", static_cast<int>(device),
              ": did you call init?");
  return *gpus_[place];
}

Gpu* Allocator::owner_of(const void* address) {
  const auto owner = std::find_if(gpus_.begin(), gpus_.end(), [&](const auto& each) {
    return each->allocator().usage(address).block != 0;
  });
  return owner != gpus_.end() ? owner->get() : nullptr;
}

}  // namespace ullage::pytorch

#pragma GCC visibility push(default)
extern "C" {

/// Returns false if PyTorch's allocator has already been started.
bool ullage_shim_install(ullage::torch_abi::FindAllocator find_allocator) {
  if (c10::cuda::CUDACachingAllocator::get()->initialized()) {
    return false;
  }
  ullage::pytorch::Allocator::install(find_allocator);
  return true;
}

/// Returns false if ours has.
bool ullage_shim_remove() {
  if (c10::cuda::CUDACachingAllocator::get()->initialized()) {
    return false;
  }
  ullage::pytorch::Allocator::remove();
  return true;
}

/// Returns null, or an error's words, which last until this thread's next call.
const char* ullage_shim_make_shareable(c10::StorageImpl* storage, const char* obstacle,
                                       bool* is_out_of_memory) {
  thread_local std::string failure;
  try {
    ullage::pytorch::Allocator::make_shareable(*storage, obstacle);
    return nullptr;
  } catch (const c10::Error& error) {
    *is_out_of_memory = dynamic_cast<const c10::OutOfMemoryError*>(&error) != nullptr;
    failure = error.what_without_backtrace();
    return failure.c_str();
  }
}

const char* ullage_shim_problem() {
  return ullage::pytorch::Allocator::problem().c_str();
}

}  // extern "C"
#pragma GCC visibility pop
