#pragma once

#include <atomic>
#include <chrono>
#include <optional>

#include "system/host_memory.hpp"
#include "job/ranks.hpp"

namespace ullage::detail {

class DevicePool;

/// Finds the budget of a pool that spills and was given none: what the device, the container and
/// `ulimit -d` leave it, less a margin. Blocks never move, so whatever else grows after the pool is
/// full has only that margin. Thread-safe.
class LimitFollower {
 public:
  explicit LimitFollower(DevicePool& pool) : pool_(pool) {}

  /// The new budget, if the pool may be about to grow past what the last look allowed.
  std::optional<Bytes> before_growth(Bytes size);

  /// Makes the next growth look again, always or if others have taken the room.
  void distrust() noexcept { allowed_up_to_ = 0; }
  void note_room(Bytes room) noexcept;

 private:
  using Clock = std::chrono::steady_clock;

  struct Look {
    Bytes budget = kUnlimited;
    Bytes margin = 0;
  };

  Look look_at_host(Bytes resident, Bytes size);
  Look look_at_gpu(Bytes resident);

  DevicePool& pool_;
  HostMemoryReader reader_;

  /// Ranks meet a long batch at the same moment, so each counts on only its share of the room.
  std::uint64_t local_ranks_ = local_rank_count();
  std::atomic<Bytes> allowed_up_to_ = 0;
  std::atomic<Bytes> room_counted_on_ = 0;
  std::atomic<Bytes> budget_ = kUnlimited;
  std::atomic<Clock::time_point> next_look_when_full_{};
};

}  // namespace ullage::detail
