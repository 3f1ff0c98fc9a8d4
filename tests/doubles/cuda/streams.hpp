#pragma once

#include <cuda.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "doubles/clock.hpp"
#include "doubles/cuda/scheduler.hpp"

namespace ullage::testing::driver_model {

struct Driver;

/// The addresses that a command reads or writes.
struct Operand {
  Range range{};
  bool is_pageable = false;
  std::optional<std::size_t> device{};  ///< Who needs access, if not the stream's device.
};

/// Work whose addresses have not been looked up. A graph looks them up at each launch.
struct Command {
  Operand target{};
  Operand source{};
  Effect effect{};
  CUresult bad_address = CUDA_ERROR_INVALID_VALUE;
  /// If set, a graph's launch calls this to queue work in the command's place. False is a failure.
  std::function<bool(CUstream)> replay{};
};

using Graph = std::vector<Command>;

struct Capture {
  std::uint64_t id = 0;
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  std::uint64_t thread = 0;
  std::uint64_t origin = 0;
  std::size_t device = 0;
  bool has_blocking_stream = false;
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_ACTIVE;
  Graph graph{};
  Clock everything{};  ///< Its tickets count the commands of the graph.
};

/// The place that a stream has reached, or that an event has recorded.
struct Position {
  Clock clock;
  std::shared_ptr<Capture> capture;
  Clock captured;

  /// The device's time, in which each command takes a millisecond and nothing else takes any.
  std::uint64_t milliseconds = 0;

  /// Null unless the position is in a capture that has yet to end.
  [[nodiscard]] Capture* open_capture() const {
    const bool is_open = capture && capture->status != CU_STREAM_CAPTURE_STATUS_NONE;
    return is_open ? capture.get() : nullptr;
  }
};

/// One life of a device's primary context.
struct Context {
  std::size_t device = 0;
  std::uint64_t bytes = 0;
  int references = 0;
  Clock legacy{};    ///< What work on a blocking stream waits for.
  Clock blocking{};  ///< What work on the legacy stream waits for.
};

struct Stream {
  enum class Kind { legacy, blocking, non_blocking };

  Kind kind = Kind::non_blocking;
  std::uint64_t id = 0;
  std::shared_ptr<Context> context{};
  Position position{};
};

struct Event {
  std::shared_ptr<Context> context{};
  bool has_timing = false;
  Position position{};
  bool is_recorded = false;
};

/// Finds a live stream, whose context must be alive and have no sticky error.
Stream& find_stream(Driver& driver, CUstream handle);

/// Finds a live event, whose context must be alive and have no sticky error.
Event& find_event(Driver& driver, CUevent handle);

/// Finds a stream, whatever the state of its context.
Stream& peek_stream(Driver& driver, CUstream handle);

/// Finds a stream with no need of a current context. Null is that device's legacy stream.
Stream& find_stream_of(Driver& driver, std::size_t device, CUstream handle);

/// Every operation on a stream goes between these two, which order the legacy stream with the
/// blocking streams. The first also refuses what a capture rules out.
void begin_operation(Driver& driver, Stream& stream);
void end_operation(Driver& driver, Stream& stream);

/// Queues the commands, or captures them. It takes all or none.
void enqueue(Driver& driver, Stream& stream, std::span<const Command> commands);
void enqueue(Driver& driver, Stream& stream, const Command& command);

/// Runs a device's work, and the work of other devices that its streams wait for.
void finish_streams(Driver& driver, std::size_t device);

/// Makes it a violation if pending work uses the range. That work then runs, so that the caller
/// can take the memory away.
void expect_idle(Driver& driver, Range range);

}  // namespace ullage::testing::driver_model
