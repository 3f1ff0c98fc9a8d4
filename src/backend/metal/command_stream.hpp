#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>

#include "backend/metal/api.hpp"
#include "backend/queues.hpp"

namespace ullage::detail::metal {

class Mark;

/// What one command buffer does once all earlier work on its queue is over. It may be nothing.
struct Work {
  std::shared_ptr<Mark> awaited{};
  std::function<void(Object encoder)> blit{};
};

/// A command buffer that we committed. Its stream's lock guards it until it has been retired.
struct Submission {
  std::uint64_t number = 0;

  // Held until the submission is retired.
  Owned commands;
  Fence awaited;

  // Set when the submission is retired.
  Status outcome;
  double end_seconds = 0;
};

using Ticket = std::shared_ptr<const Submission>;

/// An `MTLCommandQueue`, made to run our command buffers in order. Thread-safe.
///
/// Each begins by signalling the stream's event, which Metal does once all earlier commands on the
/// queue are over, and by waiting for that very signal. Waiting for a signal at the end of our last
/// buffer instead would miss the caller's own, and would never end if that buffer failed.
class CommandStream {
 public:
  /// Makes a stream on `queue`, or on a new queue if that is null.
  static Result<std::shared_ptr<CommandStream>> create(const Gpu& gpu, Object queue = nullptr);

  CommandStream(Owned queue, Owned event) noexcept
      : queue_(std::move(queue)), event_(std::move(event)) {}

  [[nodiscard]] Object queue() const noexcept { return queue_.get(); }

  /// Commits a command buffer. It waits first if the stream is too far behind.
  Result<Ticket> submit(const Work& work);

  /// Whether the submission, and so all earlier work, is over.
  bool is_done(const Submission& submission);

  /// Waits for the submission and all earlier work, and gives any unreported failure. The pool
  /// drops what its waits give, so this does not count as reporting it.
  Status wait(const Submission& submission);

  /// Waits, and reports a failure once, so that later work starts afresh.
  Status finish(const Submission& submission);

  /// Reports any unreported failure, without waiting.
  Status take_failure();

  /// Submits work, waits for it, and reports any failure once.
  Status run(const Work& work);

 private:
  /// Metal blocks at 64, where we could not rescue a failed signal. The rest are for the caller.
  static constexpr std::size_t kMostUnfinished = 32;

  enum class WaitMode { poll, wait };

  Status encode(Object commands, std::uint64_t number, const Work& work) const;
  void make_room();

  /// Retires submissions in order, up to that one, and says if it got there.
  bool retire_through(std::uint64_t number, WaitMode mode);
  void retire(std::uint64_t number);

  const Owned queue_;
  const Owned event_;

  /// Held from numbering a buffer to committing it, since an event's values may only rise.
  std::mutex submit_mutex_;
  std::uint64_t last_number_ = 0;

  /// Never held during a wait.
  std::mutex mutex_;
  std::list<std::shared_ptr<Submission>> unfinished_;
  Status unreported_;  ///< The first failure since one was reported.
  std::uint64_t last_failed_ = 0;
};

/// The start of a submission, which comes after all that was on its queue.
class Mark final : public Timestamp {
 public:
  Mark(std::shared_ptr<CommandStream> on, Ticket of) noexcept
      : stream(std::move(on)), ticket(std::move(of)) {}

  Result<bool> is_done() override { return stream->is_done(*ticket); }
  Status wait() override { return stream->wait(*ticket); }
  [[nodiscard]] Result<double> seconds_since(const Timestamp& earlier) const override;

  const std::shared_ptr<CommandStream> stream;
  const Ticket ticket;
};

/// Work that writes the first word of a buffer, which must outlive it.
Work touching(const Owned& buffer);

}  // namespace ullage::detail::metal
