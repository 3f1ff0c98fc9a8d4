#pragma once

#include <c10/core/Allocator.h>
#include <c10/util/Exception.h>

#include <string>

#include "adapters/pytorch/torch_abi.hpp"

namespace ullage::pytorch {

[[noreturn]] inline void refuse(const char* task) {
  C10_THROW_ERROR(Error, c10::str("ullage's allocator cannot ", task,
                                  ". For PyTorch's, use `ullage run --allocator native`, or "
                                  "`ullage.install(allocator=\"native\")`."));
}

/// PyTorch's own words come first, since handlers and log readers match them.
[[noreturn]] inline void throw_out_of_memory(int device, std::size_t total, std::size_t size,
                                             const torch_abi::Usage& usage,
                                             const torch_abi::Failure& refusal) {
  using c10::CachingAllocator::format_size;
  const std::string allowed =
      refusal.allowed_bytes < total ? format_size(refusal.allowed_bytes) + " allowed; " : "";
  C10_THROW_ERROR(
      OutOfMemoryError,
      c10::str("CUDA out of memory. Tried to allocate ", format_size(size), ". GPU ", device,
               " has a total capacity of ", format_size(total), " of which ",
               format_size(refusal.free_bytes), " is free. ", allowed, "Of the allocated memory ",
               format_size(usage.allocated), " is allocated by PyTorch, and ",
               format_size(usage.reserved - usage.allocated),
               " is reserved by PyTorch but unallocated.\nullage: ", refusal.cause_and_cure));
}

}  // namespace ullage::pytorch
