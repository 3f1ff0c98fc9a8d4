#include <algorithm>
#include <utility>

#include "doubles/cuda/capture_rules.hpp"
#include "doubles/cuda/gate.hpp"

namespace ullage::testing::driver_model {
namespace {

void require_mode(CUstreamCaptureMode mode) {
  require(mode <= CU_STREAM_CAPTURE_MODE_RELAXED, "passed an unknown capture mode");
}

/// Null if the stream is not capturing.
const Capture* capture_on(Driver& driver, CUstream handle) {
  const Stream& stream = find_stream(driver, handle);
  refuse_if(stream.kind == Stream::Kind::legacy &&
                is_legacy_stream_blocked(driver, stream.context->device),
            CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  return stream.position.open_capture();
}

CUstreamCaptureStatus status_of(const Capture* capture) {
  return capture != nullptr ? capture->status : CU_STREAM_CAPTURE_STATUS_NONE;
}

template <typename T>
void clear_if_given(T* result) {
  if (result != nullptr) {
    *result = {};
  }
}

/// Replays run without the driver's lock, since they may wait for Python's.
CUresult launch_graph(std::span<const Command> commands, CUstream handle) {
  const auto has_replay = [](const Command& command) { return command.replay != nullptr; };
  for (auto first = commands.begin();;) {
    const auto last = std::find_if(first, commands.end(), has_replay);
    const CUresult result = attempt(Visit("cuGraphLaunch"), [&](Driver& driver) {
      enqueue(driver, find_stream(driver, handle), std::span(first, last));
    });
    if (result != CUDA_SUCCESS || last == commands.end()) {
      return result;
    }
    if (!last->replay(handle)) {
      return CUDA_ERROR_LAUNCH_FAILED;
    }
    first = std::next(last);
  }
}

}  // namespace

extern "C" {

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return call("cuThreadExchangeStreamCaptureMode", Needs::initialisation, [&](Driver& driver) {
    require_mode(pointee(mode));
    std::swap(*mode, driver.thread().capture_mode);
  });
}

CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus* status) {
  return call("cuStreamIsCapturing", Needs::initialisation,
              [&](Driver& driver) { pointee(status) = status_of(capture_on(driver, handle)); });
}

// A graph has no handle until its capture ends, and its nodes never have one.
CUresult cuStreamGetCaptureInfo(CUstream handle, CUstreamCaptureStatus* status, cuuint64_t* id,
                                CUgraph* graph, const CUgraphNode** dependencies,
                                const CUgraphEdgeData** edges, std::size_t* dependency_count) {
  return call("cuStreamGetCaptureInfo", Needs::initialisation, [&](Driver& driver) {
    const Capture* capture = capture_on(driver, handle);
    pointee(status) = status_of(capture);
    if (id != nullptr && capture != nullptr) {
      *id = capture->id;
    }
    clear_if_given(graph);
    clear_if_given(dependencies);
    clear_if_given(edges);
    clear_if_given(dependency_count);
  });
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode* nodes, std::size_t* count) {
  return call("cuGraphGetNodes", Needs::initialisation, [&](Driver& driver) {
    refuse_if(nodes != nullptr, CUDA_ERROR_NOT_SUPPORTED);
    pointee(count) = driver.graphs.at(graph).size();
  });
}

CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode mode) {
  return call("cuStreamBeginCapture", Needs::context, [&](Driver& driver) {
    Stream& stream = find_stream(driver, handle);
    require_mode(mode);
    require(stream.kind != Stream::Kind::legacy, "captured the legacy stream",
            CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    require(stream.position.open_capture() == nullptr, "began a capture twice",
            CUDA_ERROR_ILLEGAL_STATE);
    stream.position.capture = std::make_shared<Capture>(
        Capture{.id = ++driver.last_capture_id,
                .mode = mode,
                .thread = driver.thread().id,
                .origin = stream.id,
                .device = stream.context->device,
                .has_blocking_stream = stream.kind == Stream::Kind::blocking});
    stream.position.captured = {};
    driver.captures.push_back(stream.position.capture);
  });
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph* graph) {
  return call("cuStreamEndCapture", Needs::context, [&](Driver& driver) {
    pointee(graph) = nullptr;
    const Stream& stream = find_stream(driver, handle);
    Capture* capture = stream.position.open_capture();
    require(capture != nullptr, "ended a capture that had not begun", CUDA_ERROR_ILLEGAL_STATE);
    require(capture->origin == stream.id, "ended a capture on another stream",
            CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
    require(
        capture->mode == CU_STREAM_CAPTURE_MODE_RELAXED || capture->thread == driver.thread().id,
        "ended a capture on another thread", CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);

    // From here on the capture ends, whether or not it gives a graph.
    const auto status = std::exchange(capture->status, CU_STREAM_CAPTURE_STATUS_NONE);
    std::erase(driver.captures, stream.position.capture);
    refuse_if(status == CU_STREAM_CAPTURE_STATUS_INVALIDATED,
              CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    require(stream.position.captured.covers(capture->everything),
            "ended a capture without joining its streams", CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
    *graph = driver.graphs.add(std::move(capture->graph));
  });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph,
                                     unsigned long long flags) {
  return call("cuGraphInstantiateWithFlags", Needs::context, [&](Driver& driver) {
    CUgraphExec& result = pointee(executable);
    require_flags(flags, CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH);
    result = driver.executables.add(driver.graphs.at(graph));
  });
}

// The order of capture is one of the orders that the graph allows.
CUresult cuGraphLaunch(CUgraphExec executable, CUstream handle) {
  Graph graph;
  const CUresult result = call("cuGraphLaunch", Needs::context, [&](Driver& driver) {
    forbid_if_capturing(find_stream(driver, handle).position, "launched a graph into a capture");
    graph = driver.executables.at(executable);
  });
  return result == CUDA_SUCCESS ? launch_graph(graph, handle) : result;
}

CUresult cuGraphDestroy(CUgraph graph) {
  return call("cuGraphDestroy", Needs::initialisation,
              [&](Driver& driver) { driver.graphs.remove(graph); });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return call("cuGraphExecDestroy", Needs::initialisation,
              [&](Driver& driver) { driver.executables.remove(executable); });
}

}  // extern "C"

}  // namespace ullage::testing::driver_model
