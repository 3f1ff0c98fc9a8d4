#include <sys/mman.h>

#include <bit>

#include "doubles/cuda/gate.hpp"

namespace ullage::testing::driver_model {
namespace {

using Kind = Region::Kind;

std::uint64_t allocate(Driver& driver, Kind kind, std::size_t device, std::size_t size) {
  require(size > 0, "allocated nothing");
  Memory& memory = driver.memory;
  Region region{.kind = kind, .device = device};
  if (region.is_on_host()) {
    Usage& account = kind == Kind::pinned ? memory.pinned_account : memory.managed_account;
    region.storage = std::make_shared<Storage>(size, account);
    region.range = region.storage->range();
  } else {
    region.storage = driver.take_device_memory(device, size);
    region.addresses = std::make_shared<Pages>(size, PROT_NONE);
    region.range = region.addresses->range();
  }
  memory.regions.emplace(region.range.begin, region);
  return region.range.begin;
}

const Region& find_allocation(Driver& driver, std::uint64_t address, bool is_pinned) {
  const Region* region = driver.memory.region_at(address);
  require(region != nullptr && region->range.begin == address, "freed what was not allocated");
  require(region->kind != Kind::mapping && (region->kind == Kind::pinned) == is_pinned,
          "freed memory with the wrong function");
  return *region;
}

void free_now(Driver& driver, std::uint64_t address, bool is_pinned) {
  if (address != 0) {
    expect_idle(driver, find_allocation(driver, address, is_pinned).range);
    driver.memory.regions.erase(address);
  }
}

/// Graphs that allocate are not modelled.
Stream& find_uncaptured_stream(Driver& driver, CUstream handle) {
  Stream& stream = find_stream(driver, handle);
  refuse_if(stream.position.open_capture() != nullptr, CUDA_ERROR_NOT_SUPPORTED);
  return stream;
}

unsigned attribute_of(const Region* region, CUpointer_attribute attribute) {
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      if (region == nullptr) {
        return 0;
      }
      return region->kind == Kind::pinned ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
      return region != nullptr && region->kind == Kind::managed ? 1 : 0;
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
      return region != nullptr && region->kind == Kind::allocation ? 1 : 0;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      return region != nullptr ? static_cast<unsigned>(region->device)
                               : static_cast<unsigned>(CU_DEVICE_INVALID);
    default:
      throw Refusal{CUDA_ERROR_NOT_SUPPORTED};
  }
}

}  // namespace

extern "C" {

CUresult cuMemGetInfo(std::size_t* free, std::size_t* total) {
  return call("cuMemGetInfo", Needs::context, [&](Driver& driver) {
    const std::uint64_t unused = driver.free_bytes(driver.current_context()->device);
    pointee(free) = unused - std::min(unused, driver.settings.hidden_free_bytes);
    pointee(total) = driver.settings.total_bytes;
  });
}

CUresult cuMemAlloc(CUdeviceptr* address, std::size_t size) {
  return call("cuMemAlloc", Needs::no_capture, [&](Driver& driver) {
    CUdeviceptr& result = pointee(address);
    result = allocate(driver, Kind::allocation, driver.current_context()->device, size);
  });
}

CUresult cuMemAllocManaged(CUdeviceptr* address, std::size_t size, unsigned flags) {
  return call("cuMemAllocManaged", Needs::no_capture, [&](Driver& driver) {
    CUdeviceptr& result = pointee(address);
    require(flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST, "passed unknown flags");
    refuse_if(driver.settings.managed == 0, CUDA_ERROR_NOT_SUPPORTED);
    result = allocate(driver, Kind::managed, driver.current_context()->device, size);
  });
}

CUresult cuMemHostAlloc(void** pointer, std::size_t size, unsigned flags) {
  return call("cuMemHostAlloc", Needs::no_capture, [&](Driver& driver) {
    void*& result = pointee(pointer);
    require_flags(flags, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP |
                             CU_MEMHOSTALLOC_WRITECOMBINED);
    const std::size_t device = driver.current_context()->device;
    result = std::bit_cast<void*>(allocate(driver, Kind::pinned, device, size));
  });
}

CUresult cuMemFree(CUdeviceptr address) {
  return call("cuMemFree", Needs::no_capture,
              [&](Driver& driver) { free_now(driver, address, /*is_pinned=*/false); });
}

CUresult cuMemFreeHost(void* pointer) {
  return call("cuMemFreeHost", Needs::no_capture, [&](Driver& driver) {
    free_now(driver, std::bit_cast<std::uint64_t>(pointer), /*is_pinned=*/true);
  });
}

// The stream-ordered allocator keeps nothing, so its pool is only a name.
CUresult cuDeviceGetDefaultMemPool(CUmemoryPool* pool, CUdevice device) {
  return call("cuDeviceGetDefaultMemPool", Needs::context, [&](Driver& driver) {
    static_cast<void>(driver.device_index(device));
    pointee(pool) = reinterpret_cast<CUmemoryPool>(&driver);
  });
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute /*attribute*/, void* value) {
  return call("cuMemPoolSetAttribute", Needs::context, [&](Driver& driver) {
    require(pool == reinterpret_cast<CUmemoryPool>(&driver) && value != nullptr,
            "named no pool, or no value");
  });
}

CUresult cuMemAllocAsync(CUdeviceptr* address, std::size_t size, CUstream handle) {
  return call("cuMemAllocAsync", Needs::context, [&](Driver& driver) {
    CUdeviceptr& result = pointee(address);
    const Stream& stream = find_uncaptured_stream(driver, handle);
    result = allocate(driver, Kind::allocation, stream.context->device, size);
  });
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream handle) {
  return call("cuMemFreeAsync", Needs::context, [&](Driver& driver) {
    Stream& stream = find_uncaptured_stream(driver, handle);
    const Region& region = find_allocation(driver, address, /*is_pinned=*/false);
    // The free counts as a write, and holds on to the storage until the stream reaches it.
    enqueue(driver, stream,
            {.target = {.range = region.range, .device = region.device},
             .effect = [region](const Footprint&, const Footprint&) {}});
    driver.memory.regions.erase(address);
  });
}

CUresult cuMemGetAddressRange(CUdeviceptr* base, std::size_t* size, CUdeviceptr address) {
  return call("cuMemGetAddressRange", Needs::context, [&](Driver& driver) {
    const Region* region = driver.memory.region_at(address);
    refuse_if(region == nullptr, CUDA_ERROR_NOT_FOUND);
    if (base != nullptr) {
      *base = region->range.begin;
    }
    if (size != nullptr) {
      *size = region->range.size;
    }
  });
}

// NOLINTNEXTLINE(readability-non-const-parameter): the signature is NVIDIA's.
CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** values,
                                CUdeviceptr address) {
  return call("cuPointerGetAttributes", Needs::initialisation, [&](Driver& driver) {
    require(attributes != nullptr && values != nullptr, "passed a null pointer");
    const Region* region = driver.memory.region_at(address);
    for (unsigned i = 0; i < count; ++i) {
      pointee(static_cast<unsigned*>(values[i])) = attribute_of(region, attributes[i]);
    }
  });
}

}  // extern "C"

}  // namespace ullage::testing::driver_model
