// The C interface to devices, streams and transfers.

#include "api/c_support.hpp"

struct ullage_held_stream {
  ullage::HeldStream stream;
};

struct ullage_graph_memory {
  ullage::GraphMemory graph;
};

namespace ullage::detail {
namespace {

Device device_named(const char* name) {
  return Device::open(name != nullptr ? name : "host").value();
}

ullage_device_memory to_c(const DeviceMemory& memory) {
  return {.struct_size = sizeof(ullage_device_memory),
          .total_bytes = memory.total_bytes,
          .live_bytes = memory.live_bytes,
          .idle_bytes = memory.idle_bytes,
          .rest_of_process_bytes = memory.rest_of_process_bytes.value_or(ULLAGE_UNKNOWN),
          .other_processes_bytes = memory.other_processes_bytes.value_or(ULLAGE_UNKNOWN),
          .free_bytes = memory.free_bytes.value_or(ULLAGE_UNKNOWN)};
}

}  // namespace
}  // namespace ullage::detail

using namespace ullage;
using namespace ullage::detail;

ullage_status ullage_device_read_memory(const char* device, ullage_device_memory* memory) {
  return guarded([&] {
    const ullage_device_memory figures = to_c(device_named(device).memory().value());
    return to_c(write_growable(std::as_bytes(std::span(&figures, 1)), &required(memory, "memory"),
                               "ullage_device_memory"));
  });
}

ullage_status ullage_device_native_context(const char* device, void** out_context) {
  return guarded([&] {
    required(out_context, "out_context") = nullptr;
    *out_context = device_named(device).native_context().value();
    return ULLAGE_OK;
  });
}

ullage_status ullage_stream_create(const char* device, ullage_held_stream** out_held) {
  return make_handle(out_held, "out_held", [&] { return device_named(device).create_stream(); });
}

ullage_status ullage_stream_hold(const char* device, ullage_stream stream,
                                 ullage_held_stream** out_held) {
  return make_handle(out_held, "out_held",
                     [&] { return device_named(device).hold_stream(Stream{stream}); });
}

ullage_stream ullage_stream_of(const ullage_held_stream* held) {
  return held != nullptr ? held->stream.handle() : nullptr;
}

void ullage_stream_release(ullage_held_stream* held) {
  delete held;
}

ullage_status ullage_stream_synchronize(const char* device, ullage_stream stream) {
  return guarded([&] { return to_c(device_named(device).synchronize(Stream{stream})); });
}

ullage_status ullage_graph_memory_create(const char* device, ullage_graph_memory** out_graph) {
  return make_handle(out_graph, "out_graph",
                     [&] { return device_named(device).create_graph_memory(); });
}

ullage_status ullage_graph_begin_capture(ullage_graph_memory* graph, ullage_stream stream) {
  return guarded([&] { return to_c(required(graph, "graph").graph.begin_capture({stream})); });
}

void ullage_graph_end_capture(ullage_graph_memory* graph) {
  if (graph != nullptr) {
    graph->graph.end_capture();
  }
}

void ullage_graph_memory_release(ullage_graph_memory* graph) {
  delete graph;
}

ullage_status ullage_record_stream(ullage_pool* pool, const ullage_block* block,
                                   ullage_stream stream) {
  return guarded([&] { return to_c(pool_of(pool).record_stream(block_of(block), {stream})); });
}

ullage_status ullage_native_handle(ullage_pool* pool, const ullage_block* block,
                                   void** out_handle) {
  return guarded([&] {
    required(out_handle, "out_handle") = nullptr;
    *out_handle = pool_of(pool).native_handle(block_of(block)).value();
    return ULLAGE_OK;
  });
}

ullage_status ullage_native_offset(ullage_pool* pool, const ullage_block* block,
                                   uint64_t* out_offset) {
  return guarded([&] {
    required(out_offset, "out_offset") = 0;
    *out_offset = pool_of(pool).native_offset(block_of(block)).value();
    return ULLAGE_OK;
  });
}

ullage_status ullage_share(ullage_pool* pool, const ullage_block* block, int* out_descriptor,
                           uint64_t* out_size, uint64_t* out_offset) {
  return guarded([&] {
    required(out_descriptor, "out_descriptor") = -1;
    required(out_size, "out_size") = 0;
    required(out_offset, "out_offset") = 0;
    const SharedMemory shared = pool_of(pool).share(block_of(block)).value();
    *out_descriptor = shared.descriptor;
    *out_size = shared.size;
    *out_offset = shared.offset;
    return ULLAGE_OK;
  });
}

ullage_status ullage_upload(ullage_pool* pool, const void* from, const ullage_block* to,
                            size_t to_offset, size_t bytes, ullage_stream stream) {
  return guarded([&] {
    const std::span host(static_cast<const std::byte*>(from), bytes);
    return to_c(pool_of(pool).upload(host, {block_of(to), to_offset, bytes}, {stream}));
  });
}

ullage_status ullage_download(ullage_pool* pool, const ullage_block* from, size_t from_offset,
                              void* to, size_t bytes, ullage_stream stream) {
  return guarded([&] {
    const std::span host(static_cast<std::byte*>(to), bytes);
    return to_c(pool_of(pool).download({block_of(from), from_offset, bytes}, host, {stream}));
  });
}

ullage_status ullage_copy(ullage_pool* from_pool, const ullage_block* from, size_t from_offset,
                          ullage_pool* to_pool, const ullage_block* to, size_t to_offset,
                          size_t bytes, ullage_stream stream) {
  return guarded([&] {
    const Region source(block_of(from), from_offset, bytes);
    const Region destination(block_of(to), to_offset, bytes);
    return to_c(pool_of(to_pool).copy_from(pool_of(from_pool), source, destination, {stream}));
  });
}

ullage_status ullage_fill(ullage_pool* pool, const ullage_block* block, size_t offset, size_t bytes,
                          unsigned char value, ullage_stream stream) {
  return guarded([&] {
    return to_c(pool_of(pool).fill({block_of(block), offset, bytes}, std::byte{value}, {stream}));
  });
}
