#pragma once

#include <cuda.h>

#include <cstdint>

// CUDA's IPC, for the runtime's double. Both processes map one file over their storage.
namespace ullage::testing::cuda_double {

struct SharedAllocation {
  int process = 0;
  int descriptor = 0;
  std::uint64_t size = 0;
};

/// As with a real driver, only the first address of a plain allocation will do.
CUresult export_allocation(CUdeviceptr address, SharedAllocation& shared);

/// `cuMemFree` closes it. No process may open its own.
CUresult import_allocation(SharedAllocation shared, CUdeviceptr& address);

}  // namespace ullage::testing::cuda_double
