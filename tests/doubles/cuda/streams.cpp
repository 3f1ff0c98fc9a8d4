#include "doubles/cuda/streams.hpp"

#include "doubles/cuda/capture_rules.hpp"
#include "doubles/cuda/driver.hpp"

namespace ullage::testing::driver_model {
namespace {

Footprint resolve(Driver& driver, const Stream& stream, const Command& command, Access access) {
  const Operand& operand = access == Access::write ? command.target : command.source;
  if (operand.is_pageable) {
    return {operand.range, {{operand.range, std::byte{0}, nullptr}}};
  }
  const std::size_t device = operand.device.value_or(stream.context->device);
  return driver.memory.resolve(operand.range, device, access, command.bad_address);
}

void add_to_capture(Stream& stream, const Command& command) {
  Capture& capture = *stream.position.capture;
  if (command.target.is_pageable || command.source.is_pageable) {
    forbid_if_capturing(stream.position, "captured a copy of pageable memory");
  }
  capture.graph.push_back(command);
  const Mark mark{stream.id, capture.graph.size()};
  stream.position.captured.add(mark);
  capture.everything.add(mark);
}

bool is_default(CUstream handle) {
  return handle == nullptr || handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD;
}

Stream& default_stream(Driver& driver, const std::shared_ptr<Context>& context, CUstream handle) {
  const bool is_legacy = handle != CU_STREAM_PER_THREAD;
  Stream& stream = driver.default_streams[{context->device, is_legacy ? 0 : driver.thread().id}];
  if (stream.context != context) {
    const Stream::Kind kind = is_legacy ? Stream::Kind::legacy : Stream::Kind::blocking;
    stream = {kind, ++driver.last_stream_id, context};
  }
  return stream;
}

}  // namespace

Stream& peek_stream(Driver& driver, CUstream handle) {
  return is_default(handle) ? default_stream(driver, driver.current_context(), handle)
                            : driver.streams.at(handle);
}

Stream& find_stream_of(Driver& driver, std::size_t device, CUstream handle) {
  driver.require_usable(driver.find_context(Driver::context_handle(device)));
  return is_default(handle) ? default_stream(driver, driver.devices.at(device).context, handle)
                            : driver.streams.at(handle);
}

Stream& find_stream(Driver& driver, CUstream handle) {
  Stream& stream = peek_stream(driver, handle);
  driver.require_usable(*stream.context);
  return stream;
}

Event& find_event(Driver& driver, CUevent handle) {
  Event& event = driver.events.at(handle);
  driver.require_usable(*event.context);
  return event;
}

void begin_operation(Driver& driver, Stream& stream) {
  if (const Capture* capture = stream.position.open_capture()) {
    refuse_if(capture->status == CU_STREAM_CAPTURE_STATUS_INVALIDATED,
              CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    return;
  }
  stream.position.capture.reset();
  if (stream.kind == Stream::Kind::legacy) {
    forbid_legacy_stream(driver, stream.context->device);
    driver.scheduler.join(stream.position.clock, stream.context->blocking);
  } else {
    const bool is_blocking = stream.kind == Stream::Kind::blocking;
    driver.scheduler.join(stream.position.clock, is_blocking ? stream.context->legacy : Clock{});
  }
}

void end_operation(Driver& driver, Stream& stream) {
  if (stream.kind == Stream::Kind::legacy) {
    stream.context->legacy = stream.position.clock;
  } else if (stream.kind == Stream::Kind::blocking) {
    driver.scheduler.join(stream.context->blocking, stream.position.clock);
  }
}

void enqueue(Driver& driver, Stream& stream, std::span<const Command> commands) {
  begin_operation(driver, stream);
  std::vector<Work> resolved;
  for (const Command& command : commands) {
    resolved.push_back({stream.context->device, resolve(driver, stream, command, Access::write),
                        resolve(driver, stream, command, Access::read), command.effect});
  }
  if (stream.position.open_capture() != nullptr) {
    for (const Command& command : commands) {
      add_to_capture(stream, command);
    }
    return;
  }
  for (Work& work : resolved) {
    driver.scheduler.submit(stream.id, stream.position.clock, std::move(work));
    ++stream.position.milliseconds;
  }
  end_operation(driver, stream);
}

void enqueue(Driver& driver, Stream& stream, const Command& command) {
  enqueue(driver, stream, {&command, 1});
}

void finish_streams(Driver& driver, std::size_t device) {
  Clock clock =
      driver.scheduler.pending_where([&](const Work& work) { return work.device == device; });
  const auto add = [&](const Stream& stream) {
    if (stream.context->device == device) {
      clock.join(stream.position.clock);
    }
  };
  driver.streams.for_each(add);
  for (const auto& [owner, stream] : driver.default_streams) {
    add(stream);
  }
  driver.scheduler.finish(clock);
}

void expect_idle(Driver& driver, Range range) {
  const Clock users = driver.scheduler.pending_where([&](const Work& work) {
    return work.target.range.overlaps(range) || work.source.range.overlaps(range);
  });
  if (!users.marks.empty()) {
    note_violation("took memory from under pending work");
    driver.scheduler.finish(users);
  }
}

}  // namespace ullage::testing::driver_model
