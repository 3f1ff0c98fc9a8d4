#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <optional>
#include <set>
#include <vector>

#include "pool/arena.hpp"
#include "pool/thread_lanes.hpp"
#include "streams/device_streams.hpp"

namespace ullage::detail {

/// Gives each stream a *lane*: one arena for small blocks and one for large.
///
/// Only the lane's own stream can have queued work that touches its idle space, so that stream may
/// reuse it at once. A lane is *quiescent* when that work is over too. Then its pages, its idle
/// space or the whole lane may go to another stream. A captured stream gets a lane of the graph's
/// own, which is not quiescent while the graph lives.
///
/// A stream has a further lane for each `Purpose`: each tag, what it spills, and a framework's
/// blocks. Tagged and spilled blocks are never allocated on the hot path.
///
/// Threads that keep meeting on one stream's lane each get another for that stream.
///
/// Where no work is queued, lanes are always quiescent, and serve only to keep threads apart.
///
/// Every arena must be locked, except for `guess`. New arenas start out locked.
class Lanes {
 public:
  static constexpr std::size_t kCapacity = Arenas::kCapacity / Arenas::kPerLane;

  static constexpr std::size_t kNoLane = kCapacity;

  /// `streams` is null where no work is queued. The first lane is for plain blocks.
  Lanes(Arenas& arenas, Bytes granule, DeviceStreams* streams);

  /// For callers that may use a block on a stream that they never name, as PyTorch's do. From now
  /// on a lane is quiescent only after a wait for the whole device, and for each of its peers.
  void assume_unrecorded_uses() noexcept { knows_every_use_ = false; }
  [[nodiscard]] bool knows_every_use() const noexcept { return knows_every_use_; }

  /// The lane that the stream had last, or any, or `kNoLane`. Where work is queued,
  /// `Arena::hot_stream` tells if it may be used.
  [[nodiscard]] std::size_t guess(Stream stream) const noexcept {
    if (const std::optional<std::size_t> own = lane_of_thread(stream)) [[unlikely]] {
      return *own;
    }
    const std::size_t count = arenas_.size() / Arenas::kPerLane;
    for (std::size_t lane = 0; lane < count; ++lane) {
      if (guesses_[lane].load(std::memory_order_relaxed) == address_of(stream.handle)) {
        return lane;
      }
    }
    return lane_for_others_.load(std::memory_order_relaxed);
  }

  /// The lane that the calling thread has to itself for a stream. Like `guess`, it needs no lock.
  [[nodiscard]] std::optional<std::size_t> lane_of_thread(Stream stream) const noexcept {
    return thread_lanes_.is_empty() ? std::nullopt : thread_lanes_.find(stream);
  }

  /// Moves the calling thread from `shared`, which is its stream's lane, to one of its own.
  void separate_thread(Stream stream, std::size_t shared, Bytes granule);

  /// The lane for a stream's plain blocks, where no work is queued.
  std::size_t take_by_handle(Stream stream, Bytes granule);

  /// The stream's lane, or nothing if it has none and every lane is in use.
  /// `granule` is that of the tier.
  std::optional<std::size_t> take(const StreamView& view, Purpose purpose, Bytes granule);

  [[nodiscard]] bool belongs_to(std::size_t lane, const StreamView& view) const noexcept;

  /// Notes a free by the lane's own stream, while its handle is good.
  void note_free(std::size_t lane, const StreamView& view);

  /// A fence after the work that may touch a block which `view`'s stream is freeing.
  [[nodiscard]] Fence mark_free(const StreamView& view) const;

  /// Finds which lanes are quiescent, and sets `Arena::is_busy`.
  void poll();

  /// Polls on behalf of a lane that must grow, which also sets `Arena::is_donor`.
  void poll_for(std::size_t growing);

  /// Adds the fences that busy lanes wait for, recording them where need be.
  void list_fences(std::vector<Fence>& fences);

  /// Adds the fences of the graphs that have lanes.
  void list_graphs(std::vector<Fence>& fences) const;

  [[nodiscard]] bool is_kept_for_graph(std::size_t lane) const noexcept;

  /// The other devices whose kernels may use the pool.
  std::set<DeviceStreams*> peers;

 private:
  /// A tag's lane passes only to another tag, so they must leave some for streams and spill.
  static constexpr std::size_t kLanesKeptFromTags = 32;

  /// Nothing says when a handle is no longer used, so later ones share the first lane.
  static constexpr std::size_t kMostLanesByHandle = 64;

  struct Lane {
    std::shared_ptr<Timeline> timeline;
    std::shared_ptr<DeviceWideFence> graph;
    Fence fence;  ///< After every free that is not unmarked.
    bool is_one_threads = false;
  };

  /// On the host it is the default stream's handle, which finds the first lane before any other.
  [[nodiscard]] Address no_guess() const noexcept { return streams_ != nullptr ? kUnlimited : 0; }

  [[nodiscard]] Arena& small(std::size_t lane) const noexcept { return arenas_.small(lane); }
  [[nodiscard]] Arena& large(std::size_t lane) const noexcept { return arenas_.large(lane); }

  std::optional<std::size_t> find_or_make(const StreamView& view, Purpose purpose, Bytes granule);
  std::optional<std::size_t> find_spare(Purpose purpose);
  [[nodiscard]] bool may_be_spare(std::size_t lane, Purpose purpose) const;
  std::size_t add_lane(Purpose purpose, Bytes granule);
  void open_hot_path(std::size_t lane, const StreamView& view) noexcept;
  void close_hot_path(std::size_t lane) noexcept;

  [[nodiscard]] Fence mark_all_work() const;
  void mark(std::size_t lane);
  void poll(std::size_t lane);
  [[nodiscard]] bool has_unmarked_frees(std::size_t lane) const noexcept;
  void set_fence(std::size_t lane, Fence fence) noexcept;

  Arenas& arenas_;
  std::array<std::atomic<Address>, kCapacity> guesses_;
  std::atomic<std::size_t> lane_for_others_ = kNoLane;
  ThreadLanes thread_lanes_;
  DeviceStreams* streams_;
  bool knows_every_use_ = true;
  std::vector<Lane> lanes_;
};

}  // namespace ullage::detail
