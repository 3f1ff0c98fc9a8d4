#include "backend/metal/metal_queues.hpp"

#include <exception>
#include <vector>

#include "core/errors.hpp"

namespace ullage::detail::metal {
namespace {

Result<Fence> mark_end_of(const std::shared_ptr<CommandStream>& stream) {
  const Result<Ticket> ticket = stream->submit({});
  if (!ticket) {
    return ticket.error();
  }
  return Fence(std::make_shared<Mark>(stream, *ticket));
}

}  // namespace

MetalQueues::MetalQueues(const Gpu& gpu, std::shared_ptr<CommandStream> default_stream)
    : gpu_(gpu) {
  entries_[nullptr] = {.stream = std::move(default_stream), .holds = 1};
}

Result<std::shared_ptr<CommandStream>> MetalQueues::find(Stream stream) {
  const std::lock_guard guard(mutex_);
  const auto entry = entries_.find(stream.handle);
  if (entry == entries_.end()) {
    return Error(ErrorCode::invalid_argument, "the stream has been let go");
  }
  return entry->second.stream;
}

Result<Stream> MetalQueues::create_stream() {
  return hold(nullptr);
}

Result<StreamLife> MetalQueues::admit_stream(Stream stream) {
  const AutoreleasePool pool;
  if (!responds_to(stream.handle, kCommandBuffer.name) ||
      !responds_to(stream.handle, kDevice.name)) {
    return Error(ErrorCode::invalid_argument, "that is not an MTLCommandQueue");
  }
  if (send(send(stream.handle, kDevice), kRegistryId) != send(gpu_.device.get(), kRegistryId)) {
    return Error(ErrorCode::invalid_argument,
                 "the queue belongs to another GPU; create it on Device::native_context()");
  }
  if (const Result<Stream> held = hold(stream.handle); !held) {
    return held.error();
  }
  return StreamLife::retained;
}

void MetalQueues::release_stream(Stream stream) noexcept {
  std::unique_lock guard(mutex_);
  Entry& entry = entries_.find(stream.handle)->second;
  if (--entry.holds > 0) {
    return;
  }
  const Entry seen = entry;
  guard.unlock();
  try {
    // If this fails, the queue stays until `synchronize_all` has marked it.
    static_cast<void>(mark_last_work(seen));
  } catch (const std::exception&) {
    return;
  }
  drop_finished();
}

Status MetalQueues::synchronize(Stream stream) {
  const Result<std::shared_ptr<CommandStream>> found = find(stream);
  // The caller's own work may be the last on the queue, so it takes a new buffer to cover it.
  return found ? (*found)->run({}) : found.error();
}

Result<std::unique_ptr<Timestamp>> MetalQueues::record_time(Stream stream) {
  const Result<std::shared_ptr<CommandStream>> found = find(stream);
  if (!found) {
    return found.error();
  }
  // A buffer with no pass may never reach the GPU, and then has no times.
  const Result<Owned> scratch = make_buffer(gpu_, kWord, Storage::gpu_only);
  const Result<Ticket> ticket = scratch ? (*found)->submit(touching(*scratch)) : scratch.error();
  if (!ticket) {
    return ticket.error();
  }
  return {std::make_unique<Mark>(*found, *ticket)};
}

Result<Fence> MetalQueues::record(Stream stream) {
  const Result<std::shared_ptr<CommandStream>> found = find(stream);
  return found ? mark_end_of(*found) : found.error();
}

Status MetalQueues::wait(Stream stream, DeviceEvent& event) {
  // A shared event reaches every GPU, so any stream's mark will do.
  const auto* mark = dynamic_cast<const Mark*>(&event);
  if (mark == nullptr) {
    return event.wait();
  }
  const Result<std::shared_ptr<CommandStream>> found = find(stream);
  const Work work{.awaited = std::make_shared<Mark>(mark->stream, mark->ticket)};
  return found ? status_of((*found)->submit(work)) : found.error();
}

Status MetalQueues::synchronize_all() {
  std::unique_lock guard(mutex_);
  const std::map<void*, Entry> seen = entries_;
  guard.unlock();
  std::vector<Fence> fences;
  for (const auto& [handle, entry] : seen) {
    const Result<Fence> fence = entry.last_work ? entry.last_work : mark_last_work(entry);
    if (!fence) {
      return fence.error();
    }
    fences.push_back(*fence);
  }
  for (const Fence& fence : fences) {
    // Work that failed is over too.
    static_cast<void>(fence->wait());
  }
  drop_finished();
  return {};
}

Status MetalQueues::take_failure() {
  const std::lock_guard guard(mutex_);
  for (const auto& [handle, entry] : entries_) {
    if (Status status = entry.stream->take_failure(); !status) {
      return status;
    }
  }
  return {};
}

/// Makes a queue if it is given none.
Result<Stream> MetalQueues::hold(Object queue) {
  const Result<std::shared_ptr<CommandStream>> made = CommandStream::create(gpu_, queue);
  if (!made) {
    return made.error();
  }
  const std::lock_guard guard(mutex_);
  // A queue that comes back keeps its stream, which knows of its unfinished work.
  Entry& entry = entries_.try_emplace((*made)->queue(), Entry{*made}).first->second;
  ++entry.holds;
  entry.last_hold = ++holds_so_far_;
  entry.last_work = nullptr;
  return Stream{entry.stream->queue()};
}

Result<Fence> MetalQueues::mark_last_work(const Entry& seen) {
  Result<Fence> fence = mark_end_of(seen.stream);
  if (fence && seen.holds == 0) {
    const std::lock_guard guard(mutex_);
    const auto entry = entries_.find(seen.stream->queue());
    if (entry != entries_.end() && entry->second.last_hold == seen.last_hold) {
      entry->second.last_work = *fence;
    }
  }
  return fence;
}

void MetalQueues::drop_finished() noexcept {
  const std::lock_guard guard(mutex_);
  try {
    std::erase_if(entries_, [](const auto& item) {
      return item.second.last_work && has_passed(item.second.last_work);
    });
  } catch (const std::exception&) {
    return;
  }
}

}  // namespace ullage::detail::metal
