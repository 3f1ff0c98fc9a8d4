#include "runtime/limit_follower.hpp"

#include <algorithm>

#include "backend/host/system_memory.hpp"
#include "runtime/device_pool.hpp"

namespace ullage::detail {
namespace {

using namespace std::chrono_literals;

/// For the interpreter's heap, late imports, threads' stacks, and the page cache.
Bytes host_margin(Bytes limit) noexcept {
  return std::clamp(limit / 8, 128 * kMiB, 4 * kGiB);
}

/// For the kernels and the buffers that libraries load later.
Bytes gpu_margin(Bytes total) noexcept {
  return std::clamp(total / 32, 64 * kMiB, kGiB);
}

}  // namespace

std::optional<Bytes> LimitFollower::before_growth(Bytes size) {
  const Bytes resident = pool_.engine().resident();
  if (resident + size <= allowed_up_to_) {
    return std::nullopt;
  }
  // A full pool comes here for every block.
  const Clock::time_point start = Clock::now();
  if (resident + size > budget_ && start < next_look_when_full_.load()) {
    return std::nullopt;
  }
  const Look look = pool_.device().is_host() ? look_at_host(resident, size) : look_at_gpu(resident);
  constexpr int kPausePerWork = 100;
  const Clock::duration pause = (Clock::now() - start) * kPausePerWork;
  next_look_when_full_ = start + std::max<Clock::duration>(50ms, pause);

  // Several processes may each take a step before any of them looks again.
  const Bytes step = look.margin / 8;
  budget_ = look.budget;
  allowed_up_to_ = std::min(look.budget, resident + size + step);
  room_counted_on_ = size + step + look.margin;
  return look.budget;
}

void LimitFollower::note_room(Bytes room) noexcept {
  if (room < room_counted_on_) {
    distrust();
  }
}

LimitFollower::Look LimitFollower::look_at_host(Bytes resident, Bytes size) {
  Look look;
  if (const std::optional<HostMemory> host = reader_.read()) {
    look.margin = host_margin(host->total);
    // Pages that were never touched still count as available. Finding them is slow, so far from
    // the limit all are taken to be such.
    const Bytes share = excess_over(host->available, look.margin) / local_ranks_;
    const bool is_far = share / 2 > resident + size;
    look.budget = excess_over(share + (is_far ? 0 : pool_.bytes_present()),
                              excess_over(look.margin, host->available));
  }
  if (const std::optional<Bytes> limit = os::data_limit()) {
    const Bytes outside = excess_over(os::memory_of().writable, resident);
    const Bytes budget = excess_over(*limit, outside + host_margin(*limit));
    look = budget < look.budget ? Look{budget, host_margin(*limit)} : look;
  }
  return look;
}

LimitFollower::Look LimitFollower::look_at_gpu(Bytes resident) {
  const Result<DeviceMemory> memory = pool_.device().memory();
  if (!memory || !memory->free_bytes) {
    return {};
  }
  const bool is_hosts = pool_.device().info().unified;
  const Bytes margin = (is_hosts ? host_margin : gpu_margin)(memory->total_bytes);
  return {excess_over(resident + *memory->free_bytes, margin), margin};
}

}  // namespace ullage::detail
