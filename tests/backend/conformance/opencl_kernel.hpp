#pragma once

#include <CL/cl.h>

#include <mutex>

#include <ullage/ullage.hpp>

namespace ullage::testing {

/// A real kernel that sets every byte of a block. It loads OpenCL as the library does, so that the
/// suite also starts where there is none.
class OpenClKernel {
 public:
  explicit OpenClKernel(Device device);
  OpenClKernel(const OpenClKernel&) = delete;
  OpenClKernel& operator=(const OpenClKernel&) = delete;
  ~OpenClKernel();

  /// `stream` is not the default one, which has no handle.
  Status write(const Pool& pool, const Block& block, std::byte value, Stream stream);

 private:
  cl_program program_ = nullptr;
  cl_kernel kernel_ = nullptr;
  std::mutex arguments_mutex_;
};

}  // namespace ullage::testing
