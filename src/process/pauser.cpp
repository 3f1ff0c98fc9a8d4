#include "process/pauser.hpp"

#include "core/file.hpp"
#include "process/device_pool.hpp"

namespace ullage::detail {
namespace {

/// Fails unless the host has that much available, if need be after giving up idle pages.
Status make_room_on_host(PoolCore& pool, Bytes size) {
  if (check_host_has_room(size)) {
    return {};
  }
  pool.idle().trim();
  return check_host_has_room(size);
}

}  // namespace

std::mutex& pausing_mutex() noexcept {
  static constinit std::mutex mutex;
  return mutex;
}

Status Pauser::begin_pause(Tag tag, bool keeps_contents) {
  if (!pool_.has_virtual_memory()) {
    return Error(ErrorCode::unavailable,
                 "the pool has no virtual memory, so its blocks could not keep their addresses");
  }
  forget_abandoned_tags();
  const std::vector<Range> live = pool_.pause_steps().freeze(tag);
  const Status status = pool_.work().wait_for_all();
  return status && keeps_contents && !live.empty() ? save(tag, live) : status;
}

Bytes Pauser::finish_pause(Tag tag) noexcept {
  if (unfinished_) {
    backups_[tag].push_back(std::move(unfinished_));
  }
  return pool_.pause_steps().withdraw(tag, /*may_unmap=*/true);
}

void Pauser::cancel_pause(Tag tag) noexcept {
  unfinished_.reset();
  pool_.pause_steps().thaw(tag);
}

Status Pauser::begin_resume(Tag tag) {
  if (!pool_.has_virtual_memory()) {
    return {};
  }
  Status status = pool_.work().wait_for_all();
  // The system grants the host's pages at once, and would kill the process as they were filled.
  if (status && pool_.device().is_host() && backups_.contains(tag)) {
    status = make_room_on_host(pool_, pool_.pause_steps().paused_bytes(tag));
  }
  if (!status) {
    return status;
  }
  const Result<std::vector<Range>, Refusal> live = pool_.pause_steps().restore(tag);
  if (!live) {
    Refusal refusal = live.error();
    if (refusal.shortage.kind != Shortage::Kind::fault) {
      refusal.statistics.refusals = pool_.count_refusal(refusal.requested, cause_of(refusal), {});
    }
    return pool_.describe(refusal);
  }
  if (const auto saved = backups_.find(tag); saved != backups_.end()) {
    for (const std::unique_ptr<Backup>& backup : saved->second) {
      status = status ? backup->restore(*live) : status;
    }
  }
  return status;
}

void Pauser::finish_resume(Tag tag) noexcept {
  pool_.pause_steps().thaw(tag);
  backups_.erase(tag);
}

void Pauser::cancel_resume(Tag tag) noexcept {
  bool is_quiet = false;
  try {
    is_quiet = pool_.work().wait_for_all().ok();
  } catch (const std::bad_alloc&) {
    // The pages stay until the next try.
  }
  pool_.pause_steps().withdraw(tag, /*may_unmap=*/is_quiet);
}

void Pauser::forget_abandoned_tags() {
  for (const Tag tag : pool_.pause_steps().abandoned_tags()) {
    if (pool_.pause_steps().restore(tag)) {
      finish_resume(tag);
    }
  }
}

Status Pauser::save(Tag tag, std::span<const Range> live) {
  Backup::Means means{.check_room = check_host_has_room};
  DeviceState& device = pool_.device();
  if (!device.is_host()) {
    OpenDevice& open = *device.open().value();
    means.staging = &open.staging;
    means.queues = &open.context->queues();
  }
  if (device.info().unified) {
    const Result<std::string> folder =
        find_disk_folder(pool_.options().spill.value_or(SpillOptions{}).folder);
    if (!folder) {
      return folder.error();
    }
    means.folder = *folder;
  }
  // Finishing cannot fail.
  backups_[tag].reserve(backups_[tag].size() + 1);
  Result<std::unique_ptr<Backup>> backup = Backup::make(live, means);
  if (!backup) {
    return backup.error();
  }
  unfinished_ = std::move(*backup);
  return {};
}

}  // namespace ullage::detail
