// Commands that a queue runs. In each lambda, `tail` is the driver's wait count, wait list and
// event.

#include <algorithm>
#include <span>

#include "doubles/opencl/command.hpp"

using namespace ullage::testing::opencl_double;

cl_int clEnqueueMigrateMemObjects(cl_command_queue queue, cl_uint count, const cl_mem* buffers,
                                  cl_mem_migration_flags flags, cl_uint wait_count,
                                  const cl_event* wait_list, cl_event* event_out) {
  return serve(__func__, [&](Call& call) {
    Command command(call, queue, wait_count, wait_list);
    require(count > 0 && buffers != nullptr, CL_INVALID_VALUE);
    std::vector<cl_mem> reals;
    for (cl_mem buffer : std::span(buffers, count)) {
      reals.push_back(command.use(buffer, Intent::write));
    }
    command.submit(event_out, CL_FALSE, [&](cl_command_queue real_queue, auto... tail) {
      return DRIVER(clEnqueueMigrateMemObjects)(real_queue, count, reals.data(), flags, tail...);
    });
  });
}

cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset,
                           size_t size, void* to, cl_uint wait_count, const cl_event* wait_list,
                           cl_event* event_out) {
  return serve(__func__, [&](Call& call) {
    Command command(call, queue, wait_count, wait_list);
    cl_mem real = command.use(buffer, Intent::read, offset, size);
    command.use_host_memory(to);
    command.submit(event_out, blocking, [&](cl_command_queue real_queue, auto... tail) {
      return DRIVER(clEnqueueReadBuffer)(real_queue, real, CL_FALSE, offset, size, to, tail...);
    });
  });
}

cl_int clEnqueueWriteBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset,
                            size_t size, const void* from, cl_uint wait_count,
                            const cl_event* wait_list, cl_event* event_out) {
  return serve(__func__, [&](Call& call) {
    Command command(call, queue, wait_count, wait_list);
    cl_mem real = command.use(buffer, Intent::write, offset, size);
    command.use_host_memory(from);
    command.submit(event_out, blocking, [&](cl_command_queue real_queue, auto... tail) {
      return DRIVER(clEnqueueWriteBuffer)(real_queue, real, CL_FALSE, offset, size, from, tail...);
    });
  });
}

cl_int clEnqueueCopyBuffer(cl_command_queue queue, cl_mem from, cl_mem to, size_t from_offset,
                           size_t to_offset, size_t size, cl_uint wait_count,
                           const cl_event* wait_list, cl_event* event_out) {
  return serve(__func__, [&](Call& call) {
    Command command(call, queue, wait_count, wait_list);
    cl_mem real_from = command.use(from, Intent::read, from_offset, size);
    cl_mem real_to = command.use(to, Intent::write, to_offset, size);
    command.submit(event_out, CL_FALSE, [&](cl_command_queue real_queue, auto... tail) {
      return DRIVER(clEnqueueCopyBuffer)(real_queue, real_from, real_to, from_offset, to_offset,
                                         size, tail...);
    });
  });
}

cl_int clEnqueueFillBuffer(cl_command_queue queue, cl_mem buffer, const void* pattern,
                           size_t pattern_size, size_t offset, size_t size, cl_uint wait_count,
                           const cl_event* wait_list, cl_event* event_out) {
  return serve(__func__, [&](Call& call) {
    Command command(call, queue, wait_count, wait_list);
    cl_mem real = command.use(buffer, Intent::write, offset, size);
    command.submit(event_out, CL_FALSE, [&](cl_command_queue real_queue, auto... tail) {
      return DRIVER(clEnqueueFillBuffer)(real_queue, real, pattern, pattern_size, offset, size,
                                         tail...);
    });
  });
}

void* clEnqueueMapBuffer(cl_command_queue queue, cl_mem handle, cl_bool blocking,
                         cl_map_flags flags, size_t offset, size_t size, cl_uint wait_count,
                         const cl_event* wait_list, cl_event* event_out, cl_int* error_out) {
  return serve(__func__, error_out, [&](Call& call) {
    Command command(call, queue, wait_count, wait_list);
    const auto buffer = call.find<Buffer>(handle);
    const bool writes = flags != CL_MAP_READ;
    command.use(handle, writes ? Intent::write : Intent::read, offset, size);
    void* address = nullptr;
    command.submit(event_out, blocking, [&](cl_command_queue real_queue, auto... tail) {
      cl_int error = CL_SUCCESS;
      address = DRIVER(clEnqueueMapBuffer)(real_queue, buffer->real, CL_FALSE, flags, offset, size,
                                           tail..., &error);
      return error;
    });
    state().mappings.push_back({buffer, buffer->part(offset, size), address, writes, {}});
    return address;
  });
}

cl_int clEnqueueUnmapMemObject(cl_command_queue queue, cl_mem handle, void* address,
                               cl_uint wait_count, const cl_event* wait_list, cl_event* event_out) {
  return serve(__func__, [&](Call& call) {
    Command command(call, queue, wait_count, wait_list);
    const auto buffer = call.find<Buffer>(handle);
    std::vector<Mapping>& mappings = state().mappings;
    const auto mapping = std::find_if(mappings.begin(), mappings.end(), [&](const Mapping& each) {
      return each.buffer == buffer && each.address == address;
    });
    require(mapping != mappings.end(), CL_INVALID_VALUE);

    // An empty range, since this is the one command that may touch the mapped bytes.
    command.use(handle, mapping->writes ? Intent::write : Intent::read, 0, 0);
    command.submit(event_out, CL_FALSE, [&](cl_command_queue real_queue, auto... tail) {
      return DRIVER(clEnqueueUnmapMemObject)(real_queue, buffer->real, address, tail...);
    });
    if (!command.follows(mapping->transfers)) {
      call.violation("a transfer may still use the host memory of " + buffer->name());
    }
    mappings.erase(mapping);
  });
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                              const size_t* offsets, const size_t* global_sizes,
                              const size_t* local_sizes, cl_uint wait_count,
                              const cl_event* wait_list, cl_event* event_out) {
  return serve(__func__, [&](Call& call) {
    Command command(call, queue, wait_count, wait_list);
    for (const auto& [index, buffer] : state().kernel_arguments[kernel]) {
      command.use(buffer, Intent::write);
    }
    command.submit(event_out, CL_FALSE, [&](cl_command_queue real_queue, auto... tail) {
      return DRIVER(clEnqueueNDRangeKernel)(real_queue, kernel, dimensions, offsets, global_sizes,
                                            local_sizes, tail...);
    });
  });
}

cl_int clEnqueueMarkerWithWaitList(cl_command_queue queue, cl_uint wait_count,
                                   const cl_event* wait_list, cl_event* event_out) {
  return serve(__func__, [&](Call& call) {
    Command command(call, queue, wait_count, wait_list);
    command.submit(event_out, CL_FALSE, DRIVER(clEnqueueMarkerWithWaitList));
  });
}

cl_int clEnqueueBarrierWithWaitList(cl_command_queue queue, cl_uint wait_count,
                                    const cl_event* wait_list, cl_event* event_out) {
  return serve(__func__, [&](Call& call) {
    Command command(call, queue, wait_count, wait_list);
    command.submit(event_out, CL_FALSE, DRIVER(clEnqueueBarrierWithWaitList));
  });
}
