#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <span>

#include "doubles/cuda/gate.hpp"

namespace ullage::testing::driver_model {
namespace {

using Handle = CUmemGenericAllocationHandle;

void require_support(const Driver& driver) {
  refuse_if(driver.settings.virtual_memory == 0, CUDA_ERROR_NOT_SUPPORTED);
}

bool is_on_device(const CUmemAllocationProp& properties) {
  return properties.location.type == CU_MEM_LOCATION_TYPE_DEVICE;
}

void check_properties(const Driver& driver, const CUmemAllocationProp& properties) {
  CUmemAllocationProp known{};
  known.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  known.requestedHandleTypes = properties.requestedHandleTypes;
  known.location = properties.location;
  known.allocFlags.gpuDirectRDMACapable = properties.allocFlags.gpuDirectRDMACapable;
  // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): the structure has no padding.
  require(std::memcmp(&known, &properties, sizeof known) == 0,
          "passed properties that are not zeroed, or not of the pinned type");

  if (is_on_device(properties)) {
    driver.require_device(properties.location.id);
  } else if (properties.location.type == CU_MEM_LOCATION_TYPE_HOST) {
    require(properties.requestedHandleTypes == CU_MEM_HANDLE_TYPE_NONE,
            "asked to share a host handle that has no node");
  } else {
    require(properties.location.type == CU_MEM_LOCATION_TYPE_HOST_NUMA, "named a bad location");
    require(properties.location.id == 0, "named a node that does not exist");
  }
}

void check_features(const Settings& settings, const CUmemAllocationProp& properties) {
  const unsigned types = properties.requestedHandleTypes;
  require_flags(types, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR | CU_MEM_HANDLE_TYPE_FABRIC);
  require(properties.allocFlags.gpuDirectRDMACapable == 0 || settings.rdma != 0,
          "asked for RDMA on a device that lacks it");
  refuse_if(settings.broken_virtual_memory != 0, CUDA_ERROR_NOT_SUPPORTED);
  refuse_if((types & CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR) != 0 && settings.posix_fd == 0,
            CUDA_ERROR_NOT_SUPPORTED);
  refuse_if((types & CU_MEM_HANDLE_TYPE_FABRIC) != 0,
            settings.fabric != 0 ? CUDA_ERROR_NOT_PERMITTED : CUDA_ERROR_NOT_SUPPORTED);
}

void check_grant(const Driver& driver, const CUmemAccessDesc& grant, const Region& mapping) {
  require(grant.location.type != CU_MEM_LOCATION_TYPE_INVALID, "named a bad location");
  refuse_if(grant.location.type != CU_MEM_LOCATION_TYPE_DEVICE, CUDA_ERROR_NOT_SUPPORTED);
  require_flags(grant.flags, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
  const bool asks_for_rdma = mapping.storage->properties.allocFlags.gpuDirectRDMACapable != 0;
  refuse_if(asks_for_rdma && driver.settings.broken_rdma != 0, CUDA_ERROR_UNKNOWN);
  const bool is_peer = driver.device_index(grant.location.id) != mapping.device &&
                       is_on_device(mapping.storage->properties);
  refuse_if(is_peer && driver.settings.peer_access == 0, CUDA_ERROR_INVALID_DEVICE);
}

void apply_grant(Driver& driver, const CUmemAccessDesc& grant, Region& mapping) {
  const std::size_t device = driver.device_index(grant.location.id);
  const bool may_read = grant.flags != CU_MEM_ACCESS_FLAGS_PROT_NONE;
  if (mapping.readers.test(device) && !may_read) {
    expect_idle(driver, mapping.range);
  }
  mapping.readers.set(device, may_read);
  mapping.writers.set(device, grant.flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
}

}  // namespace

extern "C" {

CUresult cuMemGetAllocationGranularity(std::size_t* granularity,
                                       const CUmemAllocationProp* properties,
                                       CUmemAllocationGranularity_flags option) {
  return call("cuMemGetAllocationGranularity", Needs::initialisation, [&](Driver& driver) {
    require_support(driver);
    require_flags(option, CU_MEM_ALLOC_GRANULARITY_RECOMMENDED);
    check_properties(driver, pointee(properties));
    const Settings& settings = driver.settings;
    pointee(granularity) = option == CU_MEM_ALLOC_GRANULARITY_MINIMUM
                               ? settings.granularity
                               : std::max(settings.granularity, settings.recommended_granularity);
  });
}

// The hint is never taken.
CUresult cuMemAddressReserve(CUdeviceptr* address, std::size_t size, std::size_t alignment,
                             CUdeviceptr hint, unsigned long long flags) {
  return call("cuMemAddressReserve", Needs::initialisation, [&](Driver& driver) {
    CUdeviceptr& result = pointee(address);
    require_support(driver);
    require_flags(flags);
    const auto page = static_cast<std::size_t>(getpagesize());
    require(size > 0 && size % page == 0 && hint % page == 0, "reserved part of a host page");
    require(alignment == 0 || std::has_single_bit(alignment), "passed a bad alignment");
    auto pages =
        std::make_unique<Pages>(size, PROT_NONE, std::max(alignment, driver.settings.granularity));
    result = pages->range().begin;
    driver.memory.reservations.emplace(result, std::move(pages));
  });
}

CUresult cuMemAddressFree(CUdeviceptr address, std::size_t size) {
  return call("cuMemAddressFree", Needs::initialisation, [&](Driver& driver) {
    Memory& memory = driver.memory;
    const auto found = memory.reservations.find(address);
    require(found != memory.reservations.end() && found->second->range().size == size,
            "freed something other than one whole reservation");
    require(memory.is_vacant({address, size}), "freed addresses that are still mapped");
    memory.reservations.erase(found);
  });
}

CUresult cuMemCreate(Handle* handle, std::size_t size, const CUmemAllocationProp* properties,
                     unsigned long long flags) {
  return call("cuMemCreate", Needs::no_capture, [&](Driver& driver) {
    Handle& result = pointee(handle);
    require_support(driver);
    require_flags(flags);
    require(size > 0 && size % driver.settings.granularity == 0, "created part of a granule");
    check_properties(driver, pointee(properties));
    check_features(driver.settings, *properties);

    const std::shared_ptr<Storage> storage =
        is_on_device(*properties)
            ? driver.take_device_memory(driver.device_index(properties->location.id), size)
            : std::make_shared<Storage>(size, driver.memory.pinned_account);
    storage->properties = *properties;
    driver.memory.last_created = *properties;
    result = driver.memory.handles.add(storage);
  });
}

CUresult cuMemRelease(Handle handle) {
  return call("cuMemRelease", Needs::no_capture,
              [&](Driver& driver) { driver.memory.handles.remove(handle); });
}

CUresult cuMemMap(CUdeviceptr address, std::size_t size, std::size_t offset, Handle handle,
                  unsigned long long flags) {
  return call("cuMemMap", Needs::no_capture, [&](Driver& driver) {
    Memory& memory = driver.memory;
    const std::shared_ptr<Storage>& storage = memory.handles.at(handle);
    const Range range{address, size};
    require_flags(flags);
    require(offset == 0, "mapped at an offset", CUDA_ERROR_NOT_SUPPORTED);
    require(size == storage->range().size, "mapped more or less than the handle",
            CUDA_ERROR_NOT_SUPPORTED);
    require(address % driver.settings.granularity == 0, "mapped at an unaligned address");
    require(memory.is_reserved(range), "mapped outside one reservation");
    require(memory.is_vacant(range), "mapped over a mapping");

    const CUmemAllocationProp& properties = storage->properties;
    const std::size_t device =
        is_on_device(properties) ? driver.device_index(properties.location.id) : 0;
    memory.regions.emplace(address, Region{Region::Kind::mapping, range, device, storage});
    ++storage->mappings;
  });
}

CUresult cuMemSetAccess(CUdeviceptr address, std::size_t size, const CUmemAccessDesc* grants,
                        std::size_t count) {
  return call("cuMemSetAccess", Needs::no_capture, [&](Driver& driver) {
    require(grants != nullptr && count > 0, "passed no access descriptions");
    const std::vector<Region*> mappings = driver.memory.whole_mappings({address, size});
    for (const CUmemAccessDesc& grant : std::span(grants, count)) {
      for (const Region* mapping : mappings) {
        check_grant(driver, grant, *mapping);
      }
    }
    for (const CUmemAccessDesc& grant : std::span(grants, count)) {
      for (Region* mapping : mappings) {
        apply_grant(driver, grant, *mapping);
      }
    }
  });
}

CUresult cuMemUnmap(CUdeviceptr address, std::size_t size) {
  return call("cuMemUnmap", Needs::no_capture, [&](Driver& driver) {
    const std::vector<Region*> mappings = driver.memory.whole_mappings({address, size});
    expect_idle(driver, {address, size});
    for (const Region* mapping : mappings) {
      const std::uint64_t begin = mapping->range.begin;
      --mapping->storage->mappings;
      driver.memory.regions.erase(begin);
    }
  });
}

CUresult cuMemExportToShareableHandle(void* descriptor, Handle handle,
                                      CUmemAllocationHandleType type, unsigned long long flags) {
  return call("cuMemExportToShareableHandle", Needs::context, [&](Driver& driver) {
    int& result = pointee(static_cast<int*>(descriptor));
    const std::shared_ptr<Storage>& storage = driver.memory.handles.at(handle);
    require_flags(flags);
    require(type != CU_MEM_HANDLE_TYPE_NONE && type == storage->properties.requestedHandleTypes,
            "exported a type of handle that was not requested");
    result = driver.memory.descriptors.open(storage);
  });
}

CUresult cuMemImportFromShareableHandle(Handle* handle, void* descriptor,
                                        CUmemAllocationHandleType type) {
  return call("cuMemImportFromShareableHandle", Needs::context, [&](Driver& driver) {
    Handle& result = pointee(handle);
    refuse_if(type != CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, CUDA_ERROR_NOT_SUPPORTED);
    const auto number = static_cast<int>(std::bit_cast<std::intptr_t>(descriptor));
    result = driver.memory.handles.add(driver.memory.descriptors.storage_of(number));
  });
}

}  // extern "C"

}  // namespace ullage::testing::driver_model
