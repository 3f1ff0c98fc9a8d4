#pragma once

#include <c10/core/StorageImpl.h>
#include <c10/util/ApproximateClock.h>

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "gpu.hpp"
#include "releases.hpp"

namespace ullage::pytorch {

/// PyTorch's whole interface for an allocator of CUDA tensors. It is never destroyed.
class Allocator final : public ReleaseAllocator {
 public:
  /// Takes the place of PyTorch's own. It touches no driver.
  static void install(torch_abi::FindAllocator find_allocator);

  /// Puts PyTorch's own back.
  static void remove();

  /// Why it gave way again as CUDA started, if it did.
  static const std::string& problem();

  /// Moves the storage, if need be, to memory that another process can be given. If there is an
  /// obstacle to a move, it throws those words instead.
  static void make_shareable(c10::StorageImpl& storage, const char* obstacle);

  std::string name() override { return "ullage"; }
  void init(int device_count) override;
  bool initialized() override { return !gpus_.empty(); }

  // Blocks.
  c10::DataPtr allocate(std::size_t size) override;
  [[nodiscard]] c10::DeleterFnPtr raw_deleter() const override;
  void* raw_alloc(std::size_t size) override;
  void* raw_alloc_with_stream(std::size_t size, cudaStream_t stream) override;
  void raw_delete(void* address) override;
  using CUDAAllocator::recordStream;
  void recordStream(const c10::DataPtr& block, c10::cuda::CUDAStream stream) override;
  void* getBaseAllocation(void* address, std::size_t* size) override;

  // The cache, and its limits.
  void emptyCache(PoolId pool) override;
  void cacheInfo(Index device, std::size_t* largest) override;
  double getMemoryFraction(Index device) override { return gpu(device).fraction(); }
  void setMemoryFraction(double fraction, Index device) override {
    gpu(device).set_fraction(fraction);
  }
  void enable(bool value) override;
  [[nodiscard]] bool isEnabled() const override { return is_enabled_; }

  // Figures.
  caching::DeviceStats getDeviceStats(Index device) override {
    return to_device_stats(gpu(device).allocator().stats());
  }
  void resetAccumulatedStats(Index device) override { gpu(device).allocator().reset_totals(); }
  void resetPeakStats(Index device) override { gpu(device).allocator().reset_peaks(); }
  std::vector<caching::StreamSegmentSize> getExpandableSegmentSizes(Index device) override;

  // Snapshots and history.
  bool isHistoryEnabled() override {
    return initialized() && gpus_.front()->history().is_enabled();
  }
  Context getContextForPointer(const void* address) override;
  void recordAnnotation(const std::vector<std::pair<std::string, std::string>>& fields) override {
    native().recordAnnotation(fields);
  }
  void pushCompileContext(std::string& name) override {
    thread_notes().compile_contexts.push_back(name);
  }
  void popCompileContext() override;
  void setUserMetadata(const std::string& text) override { thread_notes().user_metadata = text; }
  std::string getUserMetadata() override { return thread_notes().user_metadata; }
  void attachAllocatorTraceTracker(caching::AllocatorTraceTracker tracker) override;
  void attachOutOfMemoryObserver(caching::OutOfMemoryObserver observer) override;

  // Private pools.
  void beginAllocateToPool(Index device, PoolId pool, Gpu::Filter filter) override {
    gpu(device).begin_route(pool, std::move(filter));
  }
  void endAllocateToPool(Index device, PoolId pool) override { gpu(device).end_route(pool); }
  using ReleaseAllocator::createOrIncrefPool;
  void createOrIncrefPool(Index device, PoolId pool,
                          std::shared_ptr<CUDAAllocator> source) override;
  void releasePool(Index device, PoolId pool) override {
    gpu(device).allocator().remove_user(pool);
  }
  int getPoolUseCount(Index device, PoolId pool) override {
    return gpu(device).allocator().count_users(pool);
  }
  using ReleaseAllocator::setUseOnOOM;
  void setUseOnOOM(Index device, PoolId pool, bool lends) override;
  void setNoSplit(Index device, PoolId pool) override;
  bool checkPoolLiveAllocations(Index device, PoolId pool,
                                const std::unordered_set<void*>& expected) override;
  std::shared_ptr<caching::AllocatorState> getCheckpointState(Index device, PoolId pool) override;
  caching::CheckpointDelta setCheckpointPoolState(
      Index device, std::shared_ptr<caching::AllocatorState> state) override;

  // Copies, other devices and other processes.
  void copy_data(void* target, const void* source, std::size_t size) const override;
  void enablePeerAccess(Index device, Index owner) override;
  cudaError_t memcpyAsync(void* target, int target_device, const void* source, int source_device,
                          std::size_t size, cudaStream_t stream, bool has_peer_access) override;
  caching::ShareableHandle shareIpcHandle(void* address) override;
  std::shared_ptr<void> getIpcDevPtr(std::string handle) override {
    return native().getIpcDevPtr(std::move(handle));
  }

 private:
  Allocator(CUDAAllocator& native, torch_abi::FindAllocator find_allocator)
      : ReleaseAllocator(native), find_allocator_(find_allocator) {}

  torch_abi::DeviceAllocator& allocator(Index device) override { return gpu(device).allocator(); }
  void begin_capture(Index device) override { gpu(device).begin_capture(); }
  caching::SnapshotInfo complete_snapshot(caching::SnapshotInfo info, PoolId pool,
                                          bool has_traces) override;
  void record_history(bool enabled, caching::CreateContextFn gather, std::size_t most_entries,
                      caching::RecordContext when, bool clears, const Actions& skipped) override;
  void add_to_history(History::Entry::Action action, const void* address,
                      const std::string& text) override;

  c10::DataPtr allocate_off_hot_path(std::size_t size);
  static void delete_block(void* address);
  void delete_off_hot_path(void* address);
  bool deallocate(void* address);
  Gpu& gpu(Index device);

  /// The device that has that live block, or null.
  Gpu* owner_of(const void* address);

  std::vector<std::unique_ptr<Gpu>> gpus_;
  std::atomic<bool> is_enabled_ = true;

  torch_abi::FindAllocator find_allocator_;
  std::string problem_;
  c10::ApproximateClockToUnixTimeConverter clock_;
};

}  // namespace ullage::pytorch
