// The public handles to a device and to what orders its work.

#include "ullage/device.hpp"

#include "process/device_pool.hpp"
#include "process/devices.hpp"
#include "streams/graph.hpp"

namespace ullage {
namespace detail {

struct EventState {
  DeviceState& device;
  Fence fence;
  bool is_captured = false;

  /// Whether the host may ask about it.
  [[nodiscard]] Status check_real() const {
    if (device.is_inherited()) {
      return forked_error();
    }
    if (is_captured) {
      return Error(
          ErrorCode::invalid_argument,
          "the event was captured into a graph, so only that graph's streams can wait for it");
    }
    return {};
  }
};

struct GraphState {
  GraphState(DeviceState& on, DeviceStreams& streams) : device(on), graph(streams) {}

  DeviceState& device;
  Graph graph;
};

namespace {

/// Opens the device, and checks that the stream is its own.
Result<Queues*> queues_for(DeviceState& device, Stream stream) {
  const Result<OpenDevice*> open = device.open();
  if (!open) {
    return open.error();
  }
  if (!device.is_host()) {
    if (const Result<StreamView> view = (*open)->streams.find(stream); !view) {
      return view.error();
    }
  }
  return &(*open)->context->queues();
}

}  // namespace
}  // namespace detail

using detail::DeviceState;
using detail::OpenDevice;
using detail::Queues;
using detail::queues_for;
using detail::StreamHold;

Result<Device> Device::open(std::string_view name) {
  const Result<DeviceState*> state = detail::find_device(name);
  if (!state) {
    return state.error();
  }
  return Device(**state);
}

std::vector<Device> Device::all() {
  std::vector<Device> devices;
  for (DeviceState* state : detail::list_devices()) {
    devices.push_back(Device(*state));
  }
  return devices;
}

std::vector<BackendInfo> Device::backends() {
  return detail::list_backends();
}

const DeviceInfo& Device::info() const noexcept {
  return state_->info();
}

Result<DeviceMemory> Device::memory() const {
  return state_->memory();
}

Result<void*> Device::native_context() const {
  const Result<OpenDevice*> open = state_->open();
  if (!open) {
    return open.error();
  }
  return (*open)->context->native_context();
}

Result<HeldStream> Device::create_stream() const {
  const Result<OpenDevice*> open = state_->open();
  if (!open) {
    return open.error();
  }
  if (state_->is_host()) {
    return HeldStream((*open)->context->queues().create_stream().value(), nullptr);
  }
  Result<std::unique_ptr<StreamHold>> hold = (*open)->streams.create();
  if (!hold) {
    return hold.error();
  }
  const Stream stream = (*hold)->timeline().stream();
  return HeldStream(stream, share_on(*state_, std::move(*hold)));
}

Result<HeldStream> Device::hold_stream(Stream stream) const {
  const Result<OpenDevice*> open = state_->open();
  if (!open) {
    return open.error();
  }
  if (state_->is_host()) {
    return HeldStream(stream, nullptr);
  }
  Result<std::unique_ptr<StreamHold>> hold = (*open)->streams.hold(stream);
  if (!hold) {
    return hold.error();
  }
  return HeldStream(stream, share_on(*state_, std::move(*hold)));
}

Result<Event> Device::record(Stream stream) const {
  const Result<Queues*> queues = queues_for(*state_, stream);
  const Result<detail::Fence> fence = queues ? (*queues)->record(stream) : queues.error();
  if (!fence) {
    return fence.error();
  }
  const Result<bool> is_captured = (*queues)->is_capturing(stream);
  auto event = std::make_unique<detail::EventState>(
      detail::EventState{*state_, *fence, is_captured && *is_captured});
  return Event(share_on(*state_, std::move(event)));
}

Status Device::wait(Stream stream, const Event& event) const {
  const bool is_ours = event.state_->device.info().backend == info().backend;
  if (Status status = is_ours ? Status() : event.state_->check_real(); !status) {
    return status;
  }
  const Result<Queues*> queues = queues_for(*state_, stream);
  return queues ? (*queues)->wait(stream, *event.state_->fence) : queues.error();
}

Status Device::synchronize(Stream stream) const {
  const Result<Queues*> queues = queues_for(*state_, stream);
  return queues ? synchronize_unless_capturing(**queues, stream) : queues.error();
}

Result<GraphMemory> Device::create_graph_memory() const {
  const Result<OpenDevice*> open = state_->open();
  if (!open) {
    return open.error();
  }
  if (!(*open)->context->queues().has_graphs()) {
    return Error(ErrorCode::unavailable, info().name + " has no graphs");
  }
  auto graph = std::make_unique<detail::GraphState>(*state_, (*open)->streams);
  return GraphMemory(share_on(*state_, std::move(graph)));
}

Result<bool> Event::is_done() const {
  const Status status = state_->check_real();
  return status ? state_->fence->is_done() : status.error();
}

Status Event::wait() const {
  const Status status = state_->check_real();
  return status ? state_->fence->wait() : status;
}

Status GraphMemory::begin_capture(Stream stream) const {
  if (state_->device.is_inherited()) {
    return detail::forked_error();
  }
  return state_->graph.begin_capture(stream, [this] {
    state_->device.for_each_pool([](detail::DevicePool& pool) {
      // No page can move during a capture, so the idle ones go back before it.
      if (pool.is_in_device_memory()) {
        pool.idle().trim();
      }
    });
  });
}

void GraphMemory::end_capture() const noexcept {
  if (!state_->device.is_inherited()) {
    state_->graph.end_capture();
  }
}

}  // namespace ullage
