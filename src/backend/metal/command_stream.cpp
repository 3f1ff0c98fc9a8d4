#include "backend/metal/command_stream.hpp"

#include <algorithm>
#include <limits>
#include <utility>

namespace ullage::detail::metal {

Result<std::shared_ptr<CommandStream>> CommandStream::create(const Gpu& gpu, Object queue) {
  const AutoreleasePool pool;
  Owned owned_queue = queue != nullptr ? Owned::retain(queue)
                                       : Owned::adopt(send(gpu.device.get(), kNewCommandQueue));
  if (owned_queue.get() == nullptr) {
    return gave_nil(kNewCommandQueue.name);
  }
  Owned event = Owned::adopt(send(gpu.device.get(), kNewSharedEvent));
  if (event.get() == nullptr) {
    return gave_nil(kNewSharedEvent.name);
  }
  return std::make_shared<CommandStream>(std::move(owned_queue), std::move(event));
}

Result<Ticket> CommandStream::submit(const Work& work) {
  const AutoreleasePool pool;
  const std::lock_guard submitting(submit_mutex_);
  make_room();

  // Made in advance, so that nothing can fail after the commit.
  const auto submission = std::make_shared<Submission>();
  std::list<std::shared_ptr<Submission>> entry = {submission};
  submission->number = ++last_number_;
  submission->awaited = work.awaited;
  submission->commands = Owned::retain(send(queue_.get(), kCommandBuffer));
  if (const Status status = encode(submission->commands.get(), last_number_, work); !status) {
    return status.error();
  }
  send(submission->commands.get(), kCommit);

  const std::lock_guard guard(mutex_);
  unfinished_.splice(unfinished_.end(), entry);
  return Ticket(submission);
}

bool CommandStream::is_done(const Submission& submission) {
  return retire_through(submission.number, WaitMode::poll);
}

Status CommandStream::wait(const Submission& submission) {
  retire_through(submission.number, WaitMode::wait);
  return submission.outcome;
}

Status CommandStream::finish(const Submission& submission) {
  Status status = wait(submission);
  const std::lock_guard guard(mutex_);
  if (last_failed_ <= submission.number) {
    unreported_ = {};
  }
  return status;
}

Status CommandStream::take_failure() {
  const std::lock_guard guard(mutex_);
  return std::exchange(unreported_, {});
}

Status CommandStream::run(const Work& work) {
  const Result<Ticket> ticket = submit(work);
  return ticket ? finish(**ticket) : ticket.error();
}

Status CommandStream::encode(Object commands, std::uint64_t number, const Work& work) const {
  if (commands == nullptr) {
    return gave_nil(kCommandBuffer.name);
  }
  send(commands, kEncodeSignal, event_.get(), number);
  send(commands, kEncodeWait, event_.get(), number);
  if (work.awaited) {
    send(commands, kEncodeWait, work.awaited->stream->event_.get(), work.awaited->ticket->number);
  }
  if (work.blit) {
    Object encoder = send(commands, kBlitCommandEncoder);
    if (encoder == nullptr) {
      return gave_nil(kBlitCommandEncoder.name);
    }
    work.blit(encoder);
    send(encoder, kEndEncoding);
  }
  return {};
}

void CommandStream::make_room() {
  retire_through(std::numeric_limits<std::uint64_t>::max(), WaitMode::poll);
  std::unique_lock guard(mutex_);
  while (unfinished_.size() >= kMostUnfinished) {
    const std::uint64_t oldest = unfinished_.front()->number;
    guard.unlock();
    retire_through(oldest, WaitMode::wait);
    guard.lock();
  }
}

bool CommandStream::retire_through(std::uint64_t number, WaitMode mode) {
  const AutoreleasePool pool;
  for (;;) {
    std::unique_lock guard(mutex_);
    if (unfinished_.empty() || unfinished_.front()->number > number) {
      return true;
    }
    const Submission oldest = *unfinished_.front();
    guard.unlock();

    // What it awaits is retired first, which gives the signal if that failed to.
    if (mode == WaitMode::wait) {
      if (oldest.awaited) {
        static_cast<void>(oldest.awaited->wait());
      }
      send(oldest.commands.get(), kWaitUntilCompleted);
    } else if ((oldest.awaited && !has_passed(oldest.awaited)) ||
               send(oldest.commands.get(), kStatus) < kStatusCompleted) {
      return false;
    }
    retire(oldest.number);
  }
}

void CommandStream::retire(std::uint64_t number) {
  const std::lock_guard guard(mutex_);
  // Another thread may have waited for it too.
  if (unfinished_.empty() || unfinished_.front()->number != number) {
    return;
  }
  Submission& submission = *unfinished_.front();
  if (const Status outcome = outcome_of(submission.commands.get()); !outcome) {
    // Metal does not promise that a failed buffer signals, and other streams may be waiting.
    if (send(event_.get(), kSignaledValue) < number) {
      send(event_.get(), kSetSignaledValue, number);
    }
    last_failed_ = number;
    if (unreported_.ok()) {
      unreported_ = outcome;
    }
  }
  submission.outcome = unreported_;
  submission.end_seconds = send(submission.commands.get(), kGpuEndTime);
  submission.commands = {};
  submission.awaited = nullptr;
  unfinished_.pop_front();
}

Result<double> Mark::seconds_since(const Timestamp& earlier) const {
  const double begin = static_cast<const Mark&>(earlier).ticket->end_seconds;
  if (begin == 0 || ticket->end_seconds == 0) {
    return Error(ErrorCode::unavailable, "this GPU does not say when its work ends");
  }
  return std::max(ticket->end_seconds - begin, 0.0);
}

Work touching(const Owned& buffer) {
  return {.blit = [&buffer](Object encoder) {
    send(encoder, kFillBuffer, buffer.get(), {0, kWord}, 0);
  }};
}

}  // namespace ullage::detail::metal
