#pragma once

// Makes every supported release of PyTorch look like the newest, so that no other file need test
// for one. Each ULLAGE_HAS macro is a fact in releases.py.

#include <c10/cuda/CUDAAllocatorConfig.h>
#include <c10/cuda/CUDACachingAllocator.h>

#include <functional>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "refusals.hpp"

#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wundef"

namespace ullage::pytorch {

/// Types have moved from the second of these to the first.
namespace caching {
using namespace c10::CachingDeviceAllocator;
using namespace c10::cuda::CUDACachingAllocator;
}  // namespace caching

using Context = std::shared_ptr<c10::GatheredContext>;

/// The memory fraction in PyTorch's settings.
inline double configured_fraction() {
#if ULLAGE_HAS_FRACTION_SETTING
  return caching::CUDAAllocatorConfig::per_process_memory_fraction();
#else
  return 1;
#endif
}

inline void set_user_metadata([[maybe_unused]] caching::TraceEntry& entry,
                              [[maybe_unused]] const std::string& text) {
#if ULLAGE_HAS_USER_METADATA
  entry.user_metadata_ = text;
#endif
}

inline void set_reserved_bytes([[maybe_unused]] caching::DeviceStats& stats,
                               [[maybe_unused]] PrivatePoolId pool,
                               [[maybe_unused]] const caching::StatArray& bytes) {
#if ULLAGE_HAS_STATS_BY_POOL
  stats.reserved_bytes_by_private_pools[pool] = bytes;
#endif
}

/// Whether a route to a pool, which is about to begin, is the only notice of a graph's capture.
inline bool stands_for_capture([[maybe_unused]] const std::function<bool(cudaStream_t)>& filter) {
#if ULLAGE_HAS_CAPTURE_NOTICES
  return false;
#else
  // A `MemPool` takes the caller's stream at once. A graph takes it only once it is being captured.
  return !filter(c10::cuda::getCurrentCUDAStream()) ||
         c10::cuda::currentStreamCaptureStatusMayInitCtx() != c10::cuda::CaptureStatus::None;
#endif
}

#if !ULLAGE_HAS_SEGMENT_SIZES
namespace caching {
struct StreamSegmentSize {
  cudaStream_t stream;
  bool is_small_pool;
  std::size_t total_size;
};
}  // namespace caching
#endif

/// PyTorch's interface for an allocator. It declares what an older release lacks, and passes on the
/// calls whose parameters have changed.
class ReleaseAllocator : public caching::CUDAAllocator {
 public:
  using Index = c10::DeviceIndex;
  using PoolId = PrivatePoolId;
  using Actions = std::set<caching::TraceEntry::Action>;

#if !ULLAGE_HAS_SEGMENT_SIZES
  virtual std::vector<caching::StreamSegmentSize> getExpandableSegmentSizes(Index device) = 0;
#endif

#if !ULLAGE_HAS_NO_SPLIT
  virtual void setNoSplit(Index device, PoolId pool) = 0;
#endif

#if !ULLAGE_HAS_USER_METADATA
  virtual void setUserMetadata(const std::string& text) = 0;
  virtual std::string getUserMetadata() = 0;
#endif

#if ULLAGE_HAS_OPTIONAL_TRACES
  caching::SnapshotInfo snapshot(PoolId pool, bool has_traces) override {
    return complete_snapshot(native().snapshot(pool, has_traces), pool, has_traces);
  }
#else
  caching::SnapshotInfo snapshot(PoolId pool) override {
    return complete_snapshot(native().snapshot(pool), pool, /*has_traces=*/true);
  }
#endif

#if ULLAGE_HAS_SKIPPED_ACTIONS
  void recordHistory(bool enabled, caching::CreateContextFn gather, std::size_t most_entries,
                     caching::RecordContext when, bool clears,
                     const std::vector<std::string>& skipped) override {
    native().recordHistory(enabled, gather, most_entries, when, clears, skipped);
    Actions actions;
    for (const std::string& name : skipped) {
      actions.insert(caching::parseTraceEntryAction(name));
    }
    record_history(enabled, gather, most_entries, when, clears, actions);
  }
#else
  void recordHistory(bool enabled, caching::CreateContextFn gather, std::size_t most_entries,
                     caching::RecordContext when, bool clears) override {
    native().recordHistory(enabled, gather, most_entries, when, clears);
    record_history(enabled, gather, most_entries, when, clears, {});
  }
#endif

#if !ULLAGE_HAS_SHARED_POOL_ALLOCATOR
  virtual void createOrIncrefPool(Index device, PoolId pool,
                                  std::shared_ptr<CUDAAllocator> source) = 0;

  /// The caller keeps `source` alive, so the pointer made here owns nothing.
  void createOrIncrefPool(Index device, PoolId pool, CUDAAllocator* source) override {
    createOrIncrefPool(device, pool, {std::shared_ptr<void>(), source});
  }
#endif

#if !ULLAGE_HAS_REVOCABLE_LENDING
  virtual void setUseOnOOM(Index device, PoolId pool, bool lends) = 0;
  void setUseOnOOM(Index device, PoolId pool) override {
    setUseOnOOM(device, pool, true);
  }
#endif

#if !ULLAGE_HAS_CONTEXT_OF_POINTER
  virtual Context getContextForPointer(const void* address) = 0;
#endif

#if ULLAGE_HAS_EARLY_REJECTION
  /// Only `throw_on_cudamalloc_oom` rejects a request early, and with it we are not installed.
  void attachOomRejectionObserver(caching::OomRejectionObserver observer) override {
    native().attachOomRejectionObserver(std::move(observer));
  }
#endif

#if ULLAGE_HAS_CAPTURE_NOTICES
  void markCaptureBegin(Index device) override {
    native().markCaptureBegin(device);
    begin_capture(device);
  }

  void markCaptureEnd(Index device) override {
    native().markCaptureEnd(device);
    allocator(device).end_capture();
  }
#endif

#if ULLAGE_HAS_CHOSEN_ADDRESS
  c10::DataPtr allocateWithAddress(std::size_t /*size*/, void* /*address*/) override {
    refuse("place a tensor at a chosen address");
  }
#endif

#if ULLAGE_HAS_BLOCK_ANNOTATIONS
  bool supportsUserMetadata() override {
    return true;
  }

  void annotateMemory(const void* address, const std::string& text) override {
    add_to_history(caching::TraceEntry::ANNOTATE, address, text);
  }
#endif

#if ULLAGE_HAS_CAPTURE_QUERY
  /// PyTorch's own allocator is told of every capture, and answers without asking the driver.
  bool isCaptureContext(Index device) override {
    return native().isCaptureContext(device);
  }
#endif

#if ULLAGE_HAS_SEGMENT_RESTORING
  void restoreExpandableSegment(
      Index /*device*/, cudaStream_t /*stream*/, PoolId /*pool*/, bool /*is_small*/,
      std::size_t /*address*/, std::size_t /*reserve_size*/, std::size_t /*segment_size*/,
      caching::Expandable_Segments_Handle_Type /*handle_type*/,
      const std::vector<std::pair<std::size_t, std::size_t>>& /*mapped*/) override {
    refuse("restore another process's expandable segments");
  }
#endif

  /// PyTorch's own allocator. It holds no tensor, but still does the jobs that need none.
  [[nodiscard]] CUDAAllocator& native() const noexcept {
    return native_;
  }

 protected:
  explicit ReleaseAllocator(CUDAAllocator& native) : native_(native) {}

 private:
  virtual torch_abi::DeviceAllocator& allocator(Index device) = 0;
  virtual void begin_capture(Index device) = 0;

  /// Adds our segments and history to PyTorch's own snapshot, which has its settings.
  virtual caching::SnapshotInfo complete_snapshot(caching::SnapshotInfo info, PoolId pool,
                                                  bool has_traces) = 0;

  virtual void record_history(bool enabled, caching::CreateContextFn gather,
                              std::size_t most_entries, caching::RecordContext when, bool clears,
                              const Actions& skipped) = 0;

  /// Adds an entry about the live block at `address`.
  virtual void add_to_history(caching::TraceEntry::Action action, const void* address,
                              const std::string& text) = 0;

  CUDAAllocator& native_;
};

}  // namespace ullage::pytorch

#pragma GCC diagnostic pop
