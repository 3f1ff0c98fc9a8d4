#pragma once

#include <functional>
#include <mutex>
#include <optional>

#include "ullage/pool.hpp"

namespace ullage::detail {

/// A buffer's memory, shared by its handles and by whoever it was lent to. Thread-safe.
///
/// It orders its own uses: each waits for the one before, on whatever stream that was. It begins in
/// the order of its device's default stream.
class Storage {
 public:
  /// Runs as the storage goes, and must not throw.
  using Release = std::function<void(const Storage&)>;

  Storage(const Pool& pool, const Block& block, Release release) noexcept;
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  ~Storage() { release_(*this); }

  [[nodiscard]] const Pool& pool() const noexcept { return pool_; }
  [[nodiscard]] const Block& block() const noexcept { return block_; }

  /// Runs `queue`, which queues a copy on a stream of `user`, in order with both ends' other uses.
  /// For a copy to or from the host's own memory, both ends are the same.
  static Status copy(Storage& from, Storage& to, Device user, Stream stream,
                     const std::function<Status()>& queue);

  /// Makes it ready for others' work on `stream`, or with none, on streams that we cannot follow.
  Status lend(std::optional<Stream> stream);

  Status synchronize();

  /// Puts the default stream after every use. Fails if only a wait for the device could do that. It
  /// takes no lock, so only `Release` may call it.
  [[nodiscard]] bool order_default_stream() const noexcept;

  /// Always set, once memory that no pool manages has been copied. Only `Release` may call it.
  [[nodiscard]] const std::optional<Event>& last_copy() const noexcept { return last_copy_; }

 private:
  [[nodiscard]] bool is_on_host() const noexcept;

  /// The host's memory has nothing to order, so it takes no lock that a fork could leave held.
  [[nodiscard]] Result<std::unique_lock<std::mutex>> lock();

  /// Makes `stream` wait for the earlier uses. Requires the lock.
  Status order_before(Device user, Stream stream) const;

  /// Remembers a copy that was just queued, for later uses to wait for. Requires the lock.
  Status note_copy(Device user, Stream stream);

  Pool pool_;
  Block block_;
  Release release_;

  std::mutex mutex_;
  std::optional<Event> last_copy_;  ///< Unset while the default stream covers every copy.
  bool is_lent_ = false;            ///< If so, the default stream may have later work on it.
  bool has_unknown_uses_ = false;
};

}  // namespace ullage::detail
