// Devices, contexts, queues, buffers and kernels.

#include <CL/cl_ext.h>

#include <array>
#include <cstring>

#include "doubles/opencl/call.hpp"

using namespace ullage::testing::opencl_double;

namespace {

/// Where a clGet...Info function puts its answer.
struct Reply {
  void set_bytes(const void* bytes, std::size_t size) const {
    if (value != nullptr) {
      require(size <= capacity, CL_INVALID_VALUE);
      std::memcpy(value, bytes, size);
    }
    if (size_out != nullptr) {
      *size_out = size;
    }
  }

  template <typename T>
  void set(T answer) const {
    set_bytes(&answer, sizeof(T));  // NOLINT(bugprone-sizeof-expression): handles are pointers.
  }

  void set_text(const std::string& text) const { set_bytes(text.c_str(), text.size() + 1); }

  std::size_t capacity;
  void* value;
  std::size_t* size_out;
};

std::string extensions(cl_device_id device, const Settings& settings) {
  std::size_t size = 0;
  check(DRIVER(clGetDeviceInfo)(device, CL_DEVICE_EXTENSIONS, 0, nullptr, &size));
  std::string names(size, '\0');
  check(DRIVER(clGetDeviceInfo)(device, CL_DEVICE_EXTENSIONS, size, names.data(), nullptr));
  names.pop_back();
  if (settings.amd_free_kib) {
    names += " cl_amd_device_attribute_query";
  }
  if (settings.nvidia) {
    names += " cl_khr_device_uuid";
  }
  return names;
}

void describe_device(cl_device_id device, cl_device_info query, const Reply& reply) {
  require(device != nullptr, CL_INVALID_DEVICE);
  const Settings& settings = state().settings;
  if (query == CL_DEVICE_GLOBAL_MEM_SIZE && settings.total_bytes) {
    reply.set<cl_ulong>(*settings.total_bytes);
  } else if (query == CL_DEVICE_MAX_MEM_ALLOC_SIZE && settings.largest_buffer_bytes) {
    reply.set<cl_ulong>(*settings.largest_buffer_bytes);
  } else if (query == CL_DEVICE_TYPE && settings.discrete) {
    reply.set<cl_device_type>(CL_DEVICE_TYPE_GPU);
  } else if (query == CL_DEVICE_HOST_UNIFIED_MEMORY && settings.discrete) {
    reply.set<cl_bool>(CL_FALSE);
  } else if (query == CL_DEVICE_VERSION && settings.version) {
    reply.set_text("OpenCL " + *settings.version + " double");
  } else if (query == CL_DEVICE_GLOBAL_FREE_MEMORY_AMD && settings.amd_free_kib) {
    // The largest free block comes second. It differs, so that reading the wrong one shows.
    reply.set(std::array<std::size_t, 2>{*settings.amd_free_kib, *settings.amd_free_kib / 2});
  } else if (query == CL_DEVICE_UUID_KHR && settings.nvidia) {
    reply.set_bytes("\x00\x11\x22\x33\x44\x55\x66\x77\x88\x99\xaa\xbb\xcc\xdd\xee\xff",
                    CL_UUID_SIZE_KHR);
  } else if (query == CL_DEVICE_EXTENSIONS) {
    reply.set_text(extensions(device, settings));
  } else {
    check(DRIVER(clGetDeviceInfo)(device, query, reply.capacity, reply.value, reply.size_out));
  }
}

bool is_mapped(const std::shared_ptr<Buffer>& buffer) {
  return std::any_of(state().mappings.begin(), state().mappings.end(),
                     [&](const Mapping& mapping) { return mapping.buffer == buffer; });
}

/// Null unless the kernel argument is a handle, live or released.
cl_mem as_buffer(size_t size, const void* value) {
  cl_mem handle = nullptr;
  if (size == sizeof(cl_mem) && value != nullptr) {
    std::memcpy(&handle, value, size);
  }
  return number_of(handle) <= state().objects_created ? handle : nullptr;
}

}  // namespace

cl_int clGetPlatformIDs(cl_uint capacity, cl_platform_id* platforms, cl_uint* count_out) {
  return serve(__func__, [&](Call& call) {
    check(call.unlocked([&] { return DRIVER(clGetPlatformIDs)(capacity, platforms, count_out); }));
  });
}

cl_int clGetDeviceIDs(cl_platform_id platform, cl_device_type types, cl_uint capacity,
                      cl_device_id* devices, cl_uint* count_out) {
  return serve(__func__, [&](Call& /*call*/) {
    // On a discrete device, the driver's CPU plays the GPU.
    if (state().settings.discrete && (types & CL_DEVICE_TYPE_GPU) != 0) {
      types |= CL_DEVICE_TYPE_CPU;
    } else if (state().settings.discrete && (types & CL_DEVICE_TYPE_CPU) != 0) {
      types ^= CL_DEVICE_TYPE_CPU;
      require(types != 0, CL_DEVICE_NOT_FOUND);
    }
    check(DRIVER(clGetDeviceIDs)(platform, types, capacity, devices, count_out));
  });
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info query, size_t capacity, void* value,
                       size_t* size_out) {
  return serve(__func__, [&](Call& /*call*/) {
    describe_device(device, query, {capacity, value, size_out});
  });
}

cl_context clCreateContext(const cl_context_properties* properties, cl_uint count,
                           const cl_device_id* devices,
                           void (*notify)(const char*, const void*, size_t, void*), void* user_data,
                           cl_int* error_out) {
  return serve(__func__, error_out, [&](Call& call) {
    cl_context real =
        checked(DRIVER(clCreateContext), properties, count, devices, notify, user_data);
    auto& context = call.adopt<Context>("context", real);
    context.device = devices[0];
    return context.handle();
  });
}

cl_int clReleaseContext(cl_context context) {
  return serve(__func__, [&](Call& call) {
    call.release(call.find<Context>(context), DRIVER(clReleaseContext));
  });
}

cl_command_queue clCreateCommandQueue(cl_context handle, cl_device_id device,
                                      cl_command_queue_properties properties, cl_int* error_out) {
  return serve(__func__, error_out, [&](Call& call) {
    const auto context = call.find<Context>(handle);
    cl_command_queue real =
        checked(DRIVER(clCreateCommandQueue), context->real, device, properties);
    auto& queue = call.adopt<Queue>("queue", real);
    queue.context = context;
    queue.is_in_order = (properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) == 0;
    return queue.handle();
  });
}

cl_int clRetainCommandQueue(cl_command_queue handle) {
  return serve(__func__, [&](Call& call) {
    const auto queue = call.find<Queue>(handle);
    check(DRIVER(clRetainCommandQueue)(queue->real));
    ++queue->references;
  });
}

cl_int clReleaseCommandQueue(cl_command_queue handle) {
  return serve(__func__, [&](Call& call) {
    const auto queue = call.find<Queue>(handle);
    call.flush(*queue);
    call.release(queue, DRIVER(clReleaseCommandQueue));
  });
}

cl_int clGetCommandQueueInfo(cl_command_queue handle, cl_command_queue_info query, size_t capacity,
                             void* value, size_t* size_out) {
  return serve(__func__, [&](Call& call) {
    const auto queue = call.find<Queue>(handle);
    if (query == CL_QUEUE_CONTEXT) {
      Reply{capacity, value, size_out}.set(queue->context->handle());
    } else {
      check(DRIVER(clGetCommandQueueInfo)(queue->real, query, capacity, value, size_out));
    }
  });
}

cl_mem clCreateBuffer(cl_context handle, cl_mem_flags flags, size_t size, void* host_memory,
                      cl_int* error_out) {
  return serve(__func__, error_out, [&](Call& call) {
    const auto context = call.find<Context>(handle);
    require(size <= state().settings.largest_buffer_bytes.value_or(size), CL_INVALID_BUFFER_SIZE);

    const bool is_on_host = (flags & CL_MEM_ALLOC_HOST_PTR) != 0;
    const bool counts_now = is_on_host && !state().settings.discrete;
    require(!counts_now || has_room(context->device, size), CL_OUT_OF_HOST_MEMORY);

    cl_mem real = checked(DRIVER(clCreateBuffer), context->real, flags, size, host_memory);
    auto& buffer = call.adopt<Buffer>("buffer", real);
    buffer.extent = {0, size};
    buffer.storage = std::make_shared<Storage>(size);
    buffer.storage->awaits_first_use = !is_on_host;
    buffer.storage->is_counted = counts_now;
    state().used_bytes += counts_now ? size : 0;
    return buffer.handle();
  });
}

cl_mem clCreateSubBuffer(cl_mem handle, cl_mem_flags flags, cl_buffer_create_type type,
                         const void* info, cl_int* error_out) {
  return serve(__func__, error_out, [&](Call& call) {
    const auto parent = call.find<Buffer>(handle);
    cl_mem real = checked(DRIVER(clCreateSubBuffer), parent->real, flags, type, info);
    const auto* region = static_cast<const cl_buffer_region*>(info);
    auto& buffer = call.adopt<Buffer>("sub-buffer", real);
    buffer.extent = parent->part(region->origin, region->size);
    buffer.storage = parent->storage;
    return buffer.handle();
  });
}

cl_int clReleaseMemObject(cl_mem handle) {
  return serve(__func__, [&](Call& call) {
    const auto buffer = call.find<Buffer>(handle);
    if (buffer->references == 1 && is_mapped(buffer)) {
      // PoCL would report success and never free it.
      call.violation(buffer->name() + " is still mapped");
      throw Refusal{CL_INVALID_MEM_OBJECT};
    }
    call.release(buffer, DRIVER(clReleaseMemObject));
  });
}

// Only tests make programs and kernels, so those keep the driver's handles.

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char** sources,
                                     const size_t* lengths, cl_int* error_out) {
  return serve(__func__, error_out, [&](Call& call) {
    cl_context real = call.find<Context>(context)->real;
    return checked(DRIVER(clCreateProgramWithSource), real, count, sources, lengths);
  });
}

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id* devices,
                      const char* options, void (*notify)(cl_program, void*), void* user_data) {
  return DRIVER(clBuildProgram)(program, count, devices, options, notify, user_data);
}

cl_int clReleaseProgram(cl_program program) {
  return DRIVER(clReleaseProgram)(program);
}

cl_kernel clCreateKernel(cl_program program, const char* name, cl_int* error_out) {
  return DRIVER(clCreateKernel)(program, name, error_out);
}

cl_int clReleaseKernel(cl_kernel kernel) {
  return serve(__func__, [&](Call& /*call*/) {
    state().kernel_arguments.erase(kernel);
    check(DRIVER(clReleaseKernel)(kernel));
  });
}

cl_int clSetKernelArg(cl_kernel kernel, cl_uint index, size_t size, const void* value) {
  return serve(__func__, [&](Call& call) {
    if (cl_mem buffer = as_buffer(size, value)) {
      check(DRIVER(clSetKernelArg)(kernel, index, size, &call.find<Buffer>(buffer)->real));
      state().kernel_arguments[kernel][index] = buffer;
    } else {
      check(DRIVER(clSetKernelArg)(kernel, index, size, value));
    }
  });
}
