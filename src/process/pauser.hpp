#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "core/tags.hpp"
#include "transfer/backup.hpp"

namespace ullage::detail {

class DevicePool;

/// Held through each pause and resume, and through a fork. It is taken before any other lock.
std::mutex& pausing_mutex() noexcept;

/// Pauses and resumes the tags of one pool, and keeps their contents meanwhile.
///
/// Each is done in two steps, so that several pools can do it all or none: a `begin`, which may
/// fail, and then, even if it did, a `finish` or a `cancel`. All require `pausing_mutex()`.
class Pauser {
 public:
  explicit Pauser(DevicePool& pool) noexcept : pool_(pool) {}

  Status begin_pause(Tag tag, bool keeps_contents);

  /// Returns how many bytes were given back.
  Bytes finish_pause(Tag tag) noexcept;
  void cancel_pause(Tag tag) noexcept;

  Status begin_resume(Tag tag);
  void finish_resume(Tag tag) noexcept;
  void cancel_resume(Tag tag) noexcept;

 private:
  /// Nobody resumes a tag whose blocks are gone, so its backups and lanes would stay for good.
  void forget_abandoned_tags();
  Status save(Tag tag, std::span<const Range> live);

  DevicePool& pool_;

  /// A tag has several if it got new blocks while paused, and was paused again.
  std::map<Tag, std::vector<std::unique_ptr<Backup>>> backups_;
  std::unique_ptr<Backup> unfinished_;
};

}  // namespace ullage::detail
