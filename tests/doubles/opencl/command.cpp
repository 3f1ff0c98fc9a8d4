#include "doubles/opencl/command.hpp"

#include <set>
#include <span>
#include <utility>

namespace ullage::testing::opencl_double {
namespace {

bool contains(const Mapping& mapping, const void* address) {
  const auto offset =
      std::bit_cast<std::uintptr_t>(address) - std::bit_cast<std::uintptr_t>(mapping.address);
  return offset < mapping.extent.end - mapping.extent.begin;
}

bool is_awaited(Mark command) {
  return command.ticket <= state().awaited.ticket_of(command.stream);
}

}  // namespace

Command::Command(Call& call, cl_command_queue queue, cl_uint wait_count, const cl_event* wait_list)
    : call_(call), queue_(call.find<Queue>(queue)) {
  require((wait_count == 0) == (wait_list == nullptr), CL_INVALID_EVENT_WAIT_LIST);
  if (!queue_->is_in_order) {
    call.violation("a command on out-of-order " + queue_->name());
  }
  clock_ = queue_->clock;
  for (cl_event handle : std::span(wait_list, wait_count)) {
    const auto event = call.find<Event>(handle, CL_INVALID_EVENT_WAIT_LIST);
    if (event->is_held() && event->queue != queue_) {
      call.violation("waits for " + event->name() + " of unflushed " + event->queue->name());
      // So that the test fails instead of hanging.
      call.flush(*event->queue);
    }
    clock_.join(event->clock);
    real_waits_.push_back(event->real);
  }
}

cl_mem Command::use(cl_mem buffer, Intent intent) {
  const Extent whole = call_.find<Buffer>(buffer)->extent;
  return use(buffer, intent, 0, whole.end - whole.begin);
}

cl_mem Command::use(cl_mem buffer, Intent intent, std::size_t offset, std::size_t size) {
  const auto found = call_.find<Buffer>(buffer);
  accesses_.push_back({found, found->part(offset, size), intent == Intent::write});
  return found->real;
}

bool Command::follows(Mark command) const {
  return command.ticket <= clock_.ticket_of(command.stream) || is_awaited(command);
}

bool Command::follows(const Clock& commands) const {
  return std::ranges::all_of(commands.marks, [this](Mark command) { return follows(command); });
}

void Command::submit(cl_event* event_out, cl_bool blocking, const Enqueue& enqueue) {
  require_room();
  if (queue_->gate == nullptr) {
    queue_->gate = checked(DRIVER(clCreateUserEvent), queue_->context->real);
  }
  real_waits_.push_back(queue_->gate);
  const auto wait_count = static_cast<cl_uint>(real_waits_.size());
  cl_event real_event = nullptr;
  check(enqueue(queue_->real, wait_count, real_waits_.data(), &real_event));
  record();

  const std::uint64_t earlier_flushes = queue_->flushes;
  const cl_int final_status = state().functions[call_.function()].at_completion.next();
  const cl_int outcome = blocking == CL_FALSE ? CL_SUCCESS : wait(real_event, final_status);
  if (event_out == nullptr || outcome != CL_SUCCESS) {
    DRIVER(clReleaseEvent)(real_event);
    check(outcome);
    return;
  }
  auto& event = call_.adopt<Event>("event", real_event);
  event.queue = queue_;
  event.earlier_flushes = earlier_flushes;
  event.clock = clock_;
  event.final_status = final_status;
  *event_out = event.handle();
}

void Command::require_room() const {
  std::set<const Storage*> counted;
  std::uint64_t bytes = 0;
  for (const Access& access : accesses_) {
    const Storage& storage = *access.buffer->storage;
    if (storage.awaits_first_use && counted.insert(&storage).second) {
      bytes += storage.size;
    }
  }
  require(bytes == 0 || has_room(queue_->context->device, bytes), CL_MEM_OBJECT_ALLOCATION_FAILURE);
}

void Command::record() {
  const Mark self{queue_->number, queue_->clock.ticket_of(queue_->number) + 1};
  clock_.add(self);
  queue_->clock.join(clock_);

  for (const Access& access : accesses_) {
    record_access(access, self);
  }
  for (Mapping& mapping : state().mappings) {
    if (contains(mapping, host_memory_)) {
      mapping.transfers.add(self);
    }
  }
}

void Command::record_access(const Access& access, Mark self) const {
  const Buffer& buffer = *access.buffer;
  Storage& storage = *buffer.storage;
  if (std::exchange(storage.awaits_first_use, false)) {
    storage.is_counted = true;
    state().used_bytes += storage.size;
  }

  const auto rival = std::ranges::find_if(storage.uses, [&](const Use& old) {
    return old.extent.overlaps(buffer.extent) && (old.writes || access.writes) &&
           !follows(old.command);
  });
  if (rival != storage.uses.end()) {
    call_.violation("unordered use of " + buffer.name() + " on " + queue_->name() +
                    ", which races with an earlier " + rival->function);
  }
  // Whatever would race with a use that this one follows and covers also races with this one.
  std::erase_if(storage.uses, [&](const Use& old) {
    const bool is_covered = buffer.extent.begin <= old.extent.begin &&
                            old.extent.end <= buffer.extent.end && (access.writes || !old.writes);
    return is_awaited(old.command) || (is_covered && follows(old.command));
  });
  storage.uses.push_back({buffer.extent, self, access.writes, call_.function()});

  for (const Mapping& mapping : state().mappings) {
    if (mapping.buffer->storage == buffer.storage && mapping.extent.overlaps(access.bytes) &&
        (mapping.writes || access.writes)) {
      call_.violation("uses mapped bytes of " + buffer.name());
    }
  }
}

cl_int Command::wait(cl_event real_event, cl_int final_status) {
  call_.flush(*queue_);
  const cl_int outcome = call_.unlocked([&] { return DRIVER(clWaitForEvents)(1, &real_event); });
  state().awaited.join(clock_);
  return final_status == CL_COMPLETE ? outcome : CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST;
}

}  // namespace ullage::testing::opencl_double
