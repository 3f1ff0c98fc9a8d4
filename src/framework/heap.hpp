#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "core/spin_lock.hpp"
#include "framework/block_table.hpp"
#include "framework/gpu_account.hpp"
#include "framework/plain_segments.hpp"
#include "framework/private_pool.hpp"
#include "framework/tallies.hpp"
#include "framework/tensor_heap.hpp"
#include "runtime/device_pool.hpp"

namespace ullage::detail {

/// Blocks come from the process's pool, except for three kinds, which come from segments beside it:
/// a private pool's, those on a stream that may be destroyed, and those sent to another process.
///
/// `lock_` is never held across a call to the driver.
class Heap final : public framework::TensorHeap {
 public:
  using PoolId = framework::PoolId;

  Heap(DeviceState& device, Bytes total);

  void prepare() noexcept override { static_cast<void>(open()); }
  [[nodiscard]] bool is_inherited() const noexcept override { return device_.is_inherited(); }
  void* allocate_quickly(std::size_t size, void* stream) noexcept override;
  void* allocate(const framework::HeapRequest& request,
                 framework::HeapRefusal& refusal) noexcept override;
  void count_refusal(std::size_t size, void* stream) noexcept override;
  bool deallocate(void* address) noexcept override;
  bool record_stream(void* address, framework::TensorHeap& user, void* stream) noexcept override;
  framework::Sharing sharing_of(const void* address) noexcept override;
  void empty_cache(PoolId pool) noexcept override;
  void set_limit(std::size_t bytes) noexcept override;
  std::size_t largest_block() noexcept override;
  std::string allow_access_from(int device) noexcept override;

  void add_user(PoolId pool, std::shared_ptr<framework::SegmentSource> source) noexcept override;
  void remove_user(PoolId pool) noexcept override;
  int count_users(PoolId pool) noexcept override;
  void set_option(PoolId pool, framework::PoolOption option, bool value) noexcept override;
  void begin_capture() noexcept override;
  void end_capture() noexcept override;
  std::vector<framework::SavedBlock> live_blocks_of(PoolId pool) noexcept override;
  bool restore(PoolId pool, const std::vector<framework::SavedBlock>& blocks) noexcept override;

  framework::HeapFigures figures() noexcept override;
  void reset_peaks() noexcept override;
  void reset_totals() noexcept override;
  framework::HeapUsage usage(const void* address) noexcept override;
  std::vector<framework::SegmentView> segments() noexcept override;
  void set_listener(framework::HeapListener* listener) noexcept override;

  /// Measures the rest of the process again, and leaves any work that follows to the next
  /// allocation. It touches no stream and no page, so it cannot disturb the program's captures.
  void follow_budget();

  /// The same, and does that work now. Only for the program's own threads.
  void enforce_budget();

 private:
  using Change = framework::HeapEvent::Kind;
  using Guard = std::lock_guard<SpinLock>;

  struct StreamUse {
    DeviceStreams* device = nullptr;
    Stream stream;

    friend bool operator==(const StreamUse&, const StreamUse&) = default;
  };

  /// A freed block that other streams may still be using.
  struct Waiting {
    HeldBlock block;
    std::size_t streams_left = 0;
  };

  /// The freed blocks that wait for one stream, the oldest first.
  struct StreamWaits {
    struct Wait {
      Address block = 0;
      Fence fence{};  ///< Null until it is marked, which cannot be done during a capture.
    };

    /// Gives a fence to those that have none, if it can.
    void mark();

    StreamUse use;
    std::deque<Wait> waits{};
  };

  /// The outcome of one try. It has neither a block nor a fault if memory was short.
  struct Attempt {
    Address address = 0;
    std::optional<Error> fault{};
    std::string failed_spill{};
  };

  /// How far to go for a new segment. Each includes those before it.
  enum class Effort { none, give_up_idle_pages, use_the_pool };

  // In heap.cpp.
  Status open();
  [[nodiscard]] bool is_usable() const noexcept;
  bool hold(Stream stream);

  /// The first finds whether the pool's budget or its idle memory must change, and the second does
  /// that work.
  void note_budget();
  void catch_up();
  void set_behind(bool is_behind);
  Attempt try_to_allocate(const framework::HeapRequest& request, bool is_last_try);
  Attempt allocate_in_main_pool(Bytes size, Stream stream, bool may_spill);
  Result<Block, Refusal> take_from_pool(Bytes size, Stream stream, Terms terms);
  bool free_slowly(Address address);
  static Attempt failure_of(const Refusal& refusal);
  void describe_failure(Bytes size, framework::HeapRefusal& refusal);
  Bytes free_on_device();

  /// The most that the heap may reserve, and what the segments beside the pool leave of that.
  [[nodiscard]] Bytes allowed_bytes() const;
  [[nodiscard]] Bytes allowed_to_pool() const;

  // In heap_streams.cpp.
  void wait_for_freed_blocks();
  void collect_finished();

  /// Releases the lock before it asks for events.
  void begin_waiting(const HeldBlock& block, std::unique_lock<SpinLock> guard);

  // In heap_private_pools.cpp.
  Attempt allocate_in_private_pool(Bytes size, Stream stream, PoolId id, Effort effort);
  Attempt allocate_replacement(const framework::HeapRequest& request, bool is_last_try);
  Address take_segment(framework::SegmentSource& source, Bytes size, Stream stream);
  void count_segments(Bytes added, Bytes removed);
  Address borrow(Bytes size, Stream stream);
  void release_private_memory(PoolId only);

  // These require the lock.
  void admit(const HeldBlock& block) noexcept;
  void report_if_spilled(const Block& block, Stream stream) noexcept;
  void make_reusable(const HeldBlock& block);
  void end_wait(Address block);
  Address place_in(PrivatePool& pool, Bytes size, Stream stream);
  std::pair<PoolId, PrivatePool*> owner_of(Address address);
  void tell(Change change, const HeldBlock& block) noexcept;
  void tell(Change change, const Segment& segment, PoolId id) noexcept;
  void choose_path() noexcept;
  void recount_if_changed();
  void recount_reserved();
  [[nodiscard]] std::vector<ResidentRun> main_runs(std::vector<ResidentRun> runs) const;
  [[nodiscard]] Bytes unused_in_private_pools() const;
  [[nodiscard]] Bytes stranded_bytes() const;

  alignas(64) SpinLock lock_;
  PoolEngine* engine_ = nullptr;
  bool is_quick_ = false;  ///< Open and not behind, with no listener and no trace.
  GpuReport* report_ = nullptr;
  BlockTable live_;
  BlockTallies tallies_;

  framework::HeapListener* listener_ = nullptr;
  std::unordered_map<Address, std::vector<StreamUse>> other_streams_;
  std::unordered_map<Address, Waiting> waiting_;

  /// `kNoPool` has the blocks of streams that may be destroyed, and those that are shared.
  std::map<PoolId, PrivatePool> private_pools_;

  /// The figures that are measured. `tallies_` has the rest.
  framework::HeapFigures measured_;
  std::map<PoolId, framework::Tallies> reserved_by_pool_;
  std::vector<ResidentRun> runs_;
  Bytes away_ = 0;  ///< Counted as reserved, since blocks are in it, but spilled or paused.
  std::uint64_t driver_calls_at_recount_ = 0;

  DeviceState& device_;
  GpuAccount& account_;
  std::atomic<Bytes> limit_ = kUnlimited;
  std::atomic<Bytes> budget_in_force_ = kUnlimited;
  std::atomic<Bytes> beside_pool_ = 0;  ///< In segments that came from a source.
  std::atomic<std::uint64_t> changes_beside_pool_ = 0;
  std::atomic<bool> is_behind_ = true;  ///< Whether `catch_up` has work. Set under `lock_`.

  /// Guards `stream_waits_`, and is taken before `lock_`.
  std::mutex waits_mutex_;
  std::vector<StreamWaits> stream_waits_;

  /// Guards opening, and the streams that are held.
  std::mutex slow_mutex_;
  std::atomic<bool> is_open_ = false;
  std::shared_ptr<DevicePool> pool_;
  std::shared_ptr<PlainSegments> plain_segments_;
  DeviceStreams* streams_ = nullptr;
  std::map<void*, std::unique_ptr<StreamHold>> holds_;

  /// It never has work, so what the pool gives it is ready for any stream.
  Stream segment_stream_;
};

}  // namespace ullage::detail
