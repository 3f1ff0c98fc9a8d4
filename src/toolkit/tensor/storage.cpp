#include "toolkit/tensor/storage.hpp"

#include <algorithm>
#include <new>
#include <utility>
#include <vector>

#include "api/handle_access.hpp"

namespace ullage::detail {
namespace {

/// A copy's events and its waits on the default stream would ruin the capture.
Status refuse_during_capture(Device device) {
  const Result<OpenDevice*> open = HandleAccess::state(device).open();
  if (open && (*open)->streams.has_capture()) {
    return Error(ErrorCode::invalid_argument,
                 "a buffer cannot be copied or lent while a graph is being captured");
  }
  return open ? Status() : open.error();
}

}  // namespace

Storage::Storage(const Pool& pool, const Block& block, Release release) noexcept
    : pool_(pool), block_(block), release_(std::move(release)) {}

Status Storage::copy(Storage& from, Storage& to, Device user, Stream stream,
                     const std::function<Status()>& queue) {
  // Locked in the order of their addresses, so that opposite copies cannot deadlock.
  std::vector<Storage*> ends{std::min(&from, &to, std::less()), std::max(&from, &to, std::less())};
  ends.resize(&from == &to ? 1 : 2);
  std::vector<std::unique_lock<std::mutex>> locks;
  for (Storage* end : ends) {
    Result<std::unique_lock<std::mutex>> lock = end->lock();
    if (Status status = lock ? end->order_before(user, stream) : lock.error(); !status) {
      return status;
    }
    locks.push_back(std::move(*lock));
  }
  Status status = queue();
  // A copy that failed may have been queued in part.
  for (Storage* end : ends) {
    const Status noted = end->note_copy(user, stream);
    status = status ? noted : status;
  }
  return status;
}

Status Storage::lend(std::optional<Stream> stream) {
  if (is_on_host()) {
    return {};
  }
  const Result<std::unique_lock<std::mutex>> guard = lock();
  Status status = guard ? order_before(pool_.device(), stream.value_or(Stream{})) : guard.error();
  if (status) {
    is_lent_ = true;
    has_unknown_uses_ = has_unknown_uses_ || stream != Stream{};
  }
  return status;
}

Status Storage::synchronize() {
  Result<std::unique_lock<std::mutex>> guard = lock();
  if (!guard) {
    return guard.error();
  }
  const std::optional<Event> event = last_copy_;
  const bool needs_default_stream = !event || is_lent_;
  *guard = {};

  Status status = event ? event->wait() : Status();
  return status && needs_default_stream ? pool_.device().synchronize() : status;
}

bool Storage::order_default_stream() const noexcept {
  try {
    return (!last_copy_ || order_before(pool_.device(), {}).ok()) && !has_unknown_uses_;
  } catch (const std::bad_alloc&) {
    return false;
  }
}

bool Storage::is_on_host() const noexcept {
  return HandleAccess::state(pool_.device()).is_host();
}

Result<std::unique_lock<std::mutex>> Storage::lock() {
  if (HandleAccess::state(pool_).is_inherited()) {
    return forked_error();
  }
  return is_on_host() ? std::unique_lock<std::mutex>() : std::unique_lock(mutex_);
}

Status Storage::order_before(Device user, Stream stream) const {
  if (is_on_host()) {
    return {};
  }
  Status status = refuse_during_capture(pool_.device());
  if (status && last_copy_) {
    status = user.wait(stream, *last_copy_);
  }
  const bool is_default_stream = user == pool_.device() && stream == Stream{};
  if (!status || is_default_stream || (last_copy_ && !is_lent_)) {
    return status;
  }
  const Result<Event> event = pool_.device().record({});
  return event ? user.wait(stream, *event) : event.error();
}

Status Storage::note_copy(Device user, Stream stream) {
  // A copy to or from the host's own memory has finished by now.
  if (is_on_host()) {
    return {};
  }
  if (user == pool_.device() && stream == Stream{} && !BlockAccess::is_borrowed(block_)) {
    last_copy_.reset();
    return {};
  }
  const Result<Event> event = user.record(stream);
  if (!event) {
    has_unknown_uses_ = true;
    return event.error();
  }
  last_copy_ = *event;
  return {};
}

}  // namespace ullage::detail
