// Events, flushes and waits.

#include <atomic>
#include <memory>
#include <span>

#include "doubles/opencl/call.hpp"
#include "doubles/opencl/control.hpp"

using namespace ullage::testing::opencl_double;

namespace {

/// Not under the double's lock, since the driver may call back from inside any call.
std::atomic<int> callbacks_to_come = 0;

/// Gives a callback the double's handle and status in place of the driver's.
struct Relay {
  void (*callback)(cl_event, cl_int, void*);
  void* argument;
  cl_event handle;
  cl_int final_status;

  static void run(cl_event /*real*/, cl_int status, void* self) {
    const std::unique_ptr<Relay> relay(static_cast<Relay*>(self));
    const cl_int shown = status == CL_COMPLETE ? relay->final_status : status;
    relay->callback(relay->handle, shown, relay->argument);
    --callbacks_to_come;
  }
};

}  // namespace

int ullage::testing::opencl_double::pending_callbacks() {
  return callbacks_to_come;
}

cl_int clWaitForEvents(cl_uint count, const cl_event* events) {
  return serve(__func__, [&](Call& call) {
    require(count > 0 && events != nullptr, CL_INVALID_VALUE);
    std::vector<cl_event> reals;
    Clock awaited;
    bool any_fails = false;
    for (cl_event handle : std::span(events, count)) {
      const auto event = call.find<Event>(handle);
      if (event->is_held()) {
        call.flush(*event->queue);
      }
      reals.push_back(event->real);
      awaited.join(event->clock);
      any_fails = any_fails || event->final_status != CL_COMPLETE;
    }
    check(call.unlocked([&] { return DRIVER(clWaitForEvents)(count, reals.data()); }));
    state().awaited.join(awaited);
    require(!any_fails, CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
  });
}

cl_int clGetEventInfo(cl_event handle, cl_event_info query, size_t capacity, void* value,
                      size_t* size_out) {
  return serve(__func__, [&](Call& call) {
    const auto event = call.find<Event>(handle);
    check(DRIVER(clGetEventInfo)(event->real, query, capacity, value, size_out));
    if (query != CL_EVENT_COMMAND_EXECUTION_STATUS || value == nullptr) {
      return;
    }
    if (event->is_held()) {
      call.violation("polls " + event->name() + " of unflushed " + event->queue->name());
      // So that a polling loop fails its test instead of hanging.
      call.flush(*event->queue);
    }
    cl_int& status = *static_cast<cl_int*>(value);
    status = status == CL_COMPLETE ? event->final_status : status;
  });
}

cl_int clGetEventProfilingInfo(cl_event handle, cl_profiling_info query, size_t capacity,
                               void* value, size_t* size_out) {
  return serve(__func__, [&](Call& call) {
    cl_event real = call.find<Event>(handle)->real;
    check(DRIVER(clGetEventProfilingInfo)(real, query, capacity, value, size_out));
  });
}

cl_int clSetEventCallback(cl_event handle, cl_int status, void (*callback)(cl_event, cl_int, void*),
                          void* argument) {
  return serve(__func__, [&](Call& call) {
    const auto event = call.find<Event>(handle);
    require(callback != nullptr, CL_INVALID_VALUE);
    auto* relay = new Relay{callback, argument, handle, event->final_status};
    ++callbacks_to_come;
    const cl_int error = call.unlocked(
        [&] { return DRIVER(clSetEventCallback)(event->real, status, &Relay::run, relay); });
    if (error != CL_SUCCESS) {
      --callbacks_to_come;
      delete relay;
    }
    check(error);
  });
}

cl_int clReleaseEvent(cl_event event) {
  return serve(__func__,
               [&](Call& call) { call.release(call.find<Event>(event), DRIVER(clReleaseEvent)); });
}

cl_event clCreateUserEvent(cl_context context, cl_int* error_out) {
  return serve(__func__, error_out, [&](Call& call) {
    cl_event real = checked(DRIVER(clCreateUserEvent), call.find<Context>(context)->real);
    return call.adopt<Event>("event", real).handle();
  });
}

cl_int clSetUserEventStatus(cl_event event, cl_int status) {
  return serve(__func__, [&](Call& call) {
    cl_event real = call.find<Event>(event)->real;
    check(call.unlocked([&] {
      // A thread that this wakes may release the event while the driver is still using it.
      DRIVER(clRetainEvent)(real);
      const cl_int error = DRIVER(clSetUserEventStatus)(real, status);
      DRIVER(clReleaseEvent)(real);
      return error;
    }));
  });
}

cl_int clFlush(cl_command_queue queue) {
  return serve(__func__, [&](Call& call) { call.flush(*call.find<Queue>(queue)); });
}

cl_int clFinish(cl_command_queue handle) {
  return serve(__func__, [&](Call& call) {
    const auto queue = call.find<Queue>(handle);
    const Clock enqueued = queue->clock;

    // The real clFinish would also wait for the held work that other threads add meanwhile.
    cl_event marker = nullptr;
    check(DRIVER(clEnqueueMarkerWithWaitList)(queue->real, 0, nullptr, &marker));
    call.flush(*queue);
    call.unlocked([&] {
      DRIVER(clWaitForEvents)(1, &marker);
      return DRIVER(clReleaseEvent)(marker);
    });
    state().awaited.join(enqueued);
  });
}
