#include "doubles/cuda/sharing.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <bit>
#include <string>

#include "doubles/cuda/gate.hpp"

namespace ullage::testing::cuda_double {
namespace {

using driver_model::Driver;
using driver_model::Needs;
using driver_model::refuse_if;
using driver_model::Region;
using driver_model::Storage;

void map_over(Storage& storage, int file) {
  storage.shared_file = file;
  refuse_if(mmap(std::bit_cast<void*>(storage.range().begin), storage.range().size,
                 PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) == MAP_FAILED,
            CUDA_ERROR_MAP_FAILED);
}

}  // namespace

CUresult export_allocation(CUdeviceptr address, SharedAllocation& shared) {
  return call("cuIpcGetMemHandle", Needs::context, [&](Driver& driver) {
    const Region* region = driver.memory.region_at(address);
    refuse_if(region == nullptr || region->kind != Region::Kind::allocation ||
                  region->range.begin != address,
              CUDA_ERROR_INVALID_VALUE);
    Storage& storage = *region->storage;
    const std::uint64_t size = storage.range().size;
    if (storage.shared_file < 0) {
      const int file = memfd_create("cuda-double", MFD_CLOEXEC);
      const ssize_t written = write(file, std::bit_cast<void*>(storage.range().begin), size);
      refuse_if(written != static_cast<ssize_t>(size), CUDA_ERROR_MAP_FAILED);
      map_over(storage, file);
    }
    shared = {getpid(), storage.shared_file, size};
  });
}

CUresult import_allocation(SharedAllocation shared, CUdeviceptr& address) {
  return call("cuIpcOpenMemHandle", Needs::context, [&](Driver& driver) {
    refuse_if(shared.process == getpid(), CUDA_ERROR_INVALID_CONTEXT);
    const std::string path =
        "/proc/" + std::to_string(shared.process) + "/fd/" + std::to_string(shared.descriptor);
    Region region{.kind = Region::Kind::allocation, .device = driver.current_context()->device};
    region.storage = std::make_shared<Storage>(shared.size, driver.memory.imported_account);
    map_over(*region.storage, open(path.c_str(), O_RDWR | O_CLOEXEC));
    region.addresses = std::make_shared<driver_model::Pages>(shared.size, PROT_NONE);
    region.range = region.addresses->range();
    address = region.range.begin;
    driver.memory.regions.emplace(address, region);
  });
}

}  // namespace ullage::testing::cuda_double
