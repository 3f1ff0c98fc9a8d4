#pragma once

#include <c10/cuda/CUDACachingAllocator.h>

#include <exception>
#include <memory>
#include <utility>

#include "adapters/pytorch/torch_abi.hpp"

namespace ullage::pytorch {

/// The allocator that a `MemPool` was given.
class UsersSource final : public SegmentSource {
 public:
  using Allocator = c10::cuda::CUDACachingAllocator::CUDAAllocator;

  explicit UsersSource(std::shared_ptr<Allocator> allocator) : allocator_(std::move(allocator)) {}

  /// An exception cannot pass through the allocator, so the call that reached us asks for it
  /// afterwards.
  static void rethrow_failure() {
    if (const std::exception_ptr thrown = std::exchange(failure(), nullptr)) {
      std::rethrow_exception(thrown);
    }
  }

  void* take(std::size_t size, void* /*stream*/) noexcept override {
    try {
      return allocator_->raw_alloc(size);
    } catch (...) {
      failure() = std::current_exception();
      return nullptr;
    }
  }

  void give_back(void* segment, std::size_t /*size*/) noexcept override {
    try {
      allocator_->raw_delete(segment);
    } catch (...) {
      failure() = std::current_exception();
    }
  }

 private:
  static std::exception_ptr& failure() {
    thread_local std::exception_ptr thrown;
    return thrown;
  }

  std::shared_ptr<Allocator> allocator_;
};

}  // namespace ullage::pytorch
