#include "backend/opencl/api.hpp"

#include <fmt/format.h>

namespace ullage::detail::opencl {

Result<Api> Api::load() {
  const Result<SharedLibrary> library = SharedLibrary::open("libOpenCL.so.1");
  if (!library) {
    return Error(ErrorCode::unavailable,
                 fmt::format("no OpenCL loader was found ({})", library.error().what()));
  }
  Api api;
  const char* missing = nullptr;
#define ULLAGE_FIND(name, signature) library->bind(#name, api.name, missing);
  ULLAGE_OPENCL_FUNCTIONS(ULLAGE_FIND)
#undef ULLAGE_FIND
  if (missing != nullptr) {
    return Error(ErrorCode::unavailable,
                 fmt::format("the loader is too old: it lacks {}, from OpenCL 1.2", missing));
  }
  return api;
}

Status check(const char* function, Code code) {
  if (code == kSuccess) {
    return {};
  }
  const auto error = [&](ErrorCode kind, const char* words) {
    return Error(kind, fmt::format("{} failed: {} (OpenCL error {})", function, words, code), code);
  };
  switch (code) {
    case kAllocationFailure:
      return error(ErrorCode::out_of_memory, "the device is out of memory");
    case kOutOfResources:
      return error(ErrorCode::out_of_memory, "the device is out of resources");
    case kOutOfHostMemory:
      return error(ErrorCode::out_of_memory, "the host is out of memory");
    case kInvalidQueue:
      return error(ErrorCode::invalid_argument, "that is not a command queue");
    default:
      return error(ErrorCode::system, "the driver refused it");
  }
}

Status check_work(Code code) {
  if (code == kSuccess) {
    return {};
  }
  return Error(ErrorCode::system, fmt::format("queued work failed (OpenCL error {})", code), code);
}

Code wait_for_command(const Api& api, EventHandle event) {
  // The wait says only that something failed, and the event says what.
  const Code waited = api.clWaitForEvents.call(1, &event);
  Code outcome = kComplete;
  api.clGetEventInfo.call(event, kEventStatus, sizeof outcome, &outcome, nullptr);
  return outcome < kComplete ? outcome : waited;
}

}  // namespace ullage::detail::opencl
