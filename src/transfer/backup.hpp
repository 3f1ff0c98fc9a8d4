#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "core/file.hpp"
#include "transfer/staging.hpp"

namespace ullage::detail {

/// A copy of some of a device's memory, in a file or in the host's memory.
class Backup {
 public:
  struct Means {
    Staging* staging = nullptr;  ///< Null on the host, as is `queues`.
    Queues* queues = nullptr;
    std::optional<std::string> folder{};  ///< Without one, the copy is in memory.
    RoomCheck check_room = has_any_room;
  };

  /// No queued work may touch the ranges, which hold at least a byte.
  static Result<std::unique_ptr<Backup>> make(std::span<const Range> ranges, const Means& means);

  explicit Backup(const Means& means) noexcept : staging_(means.staging), queues_(means.queues) {}
  Backup(const Backup&) = delete;
  Backup& operator=(const Backup&) = delete;
  ~Backup();

  /// Copies back each range that lies in one that was saved, and waits for that.
  Status restore(std::span<const Range> ranges);

 private:
  struct Saved {
    Range range;
    Bytes offset = 0;
  };

  Status take_room(Bytes size, const Means& means);
  Status save(const Saved& part);
  Status load(const Saved& part);

  Staging* staging_;
  Queues* queues_;
  std::map<Address, Saved> saved_;  ///< By the end of the range.

  // The host reads and writes the file. A GPU copies to `bytes_`, in `window_` or `memory_`.
  std::optional<File> file_;
  bool may_cache_ = true;
  FileWindow window_;
  Range memory_;
  std::span<std::byte> bytes_;
};

}  // namespace ullage::detail
