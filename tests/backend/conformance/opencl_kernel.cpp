#include "backend/conformance/opencl_kernel.hpp"

#include <dlfcn.h>

#include <string>

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define OPENCL(name) reinterpret_cast<decltype(&name)>(::dlsym(loader(), #name))

// PoCL leaks its compiler's passes when it builds a kernel that is not in its cache.
// NOLINTNEXTLINE(readability-identifier-naming): LeakSanitizer's name.
extern "C" ULLAGE_API const char* __lsan_default_suppressions() {
  return "leak:libpocl.so";
}

namespace ullage::testing {
namespace {

constexpr std::size_t kWorkers = 4;
constexpr const char* kSource = R"(
  kernel void write_all(global uchar* bytes, ulong size, uchar value) {
    const ulong share = size / get_global_size(0) + 1;
    const ulong end = min(size, share * (get_global_id(0) + 1));
    for (ulong at = share * get_global_id(0); at < end; ++at) {
      bytes[at] = value;
    }
  })";

void* loader() {
  static void* const library = ::dlopen("libOpenCL.so.1", RTLD_NOW);
  return library;
}

void check_opencl(cl_int code) {
  if (code != CL_SUCCESS) {
    throw Error(ErrorCode::system, "OpenCL error " + std::to_string(code), code);
  }
}

}  // namespace

OpenClKernel::OpenClKernel(Device device) {
  auto* context = static_cast<cl_context>(device.native_context().value());
  const char* source = kSource;
  cl_int code = CL_SUCCESS;
  program_ = OPENCL(clCreateProgramWithSource)(context, 1, &source, nullptr, &code);
  check_opencl(code);
  check_opencl(OPENCL(clBuildProgram)(program_, 0, nullptr, "", nullptr, nullptr));
  kernel_ = OPENCL(clCreateKernel)(program_, "write_all", &code);
  check_opencl(code);
}

OpenClKernel::~OpenClKernel() {
  OPENCL(clReleaseKernel)(kernel_);
  OPENCL(clReleaseProgram)(program_);
}

Status OpenClKernel::write(const Pool& pool, const Block& block, std::byte value, Stream stream) {
  const Result<void*> buffer = pool.native_handle(block);
  if (!buffer) {
    return buffer.error();
  }
  const cl_ulong size = block.size();
  const std::size_t group = 1;
  const std::lock_guard guard(arguments_mutex_);
  check_opencl(OPENCL(clSetKernelArg)(kernel_, 0, sizeof(void*), &*buffer));
  check_opencl(OPENCL(clSetKernelArg)(kernel_, 1, sizeof size, &size));
  check_opencl(OPENCL(clSetKernelArg)(kernel_, 2, sizeof value, &value));
  check_opencl(OPENCL(clEnqueueNDRangeKernel)(static_cast<cl_command_queue>(stream.handle), kernel_,
                                              1, nullptr, &kWorkers, &group, 0, nullptr, nullptr));
  return {};
}

}  // namespace ullage::testing
