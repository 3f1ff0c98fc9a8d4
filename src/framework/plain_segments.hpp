#pragma once

#include <memory>
#include <utility>

#include "backend/slab_backend.hpp"
#include "framework/tensor_heap.hpp"

namespace ullage::detail {

/// Segments as `cudaMalloc` gives them. CUDA's IPC and NCCL's registration need that kind of
/// memory, and cannot use the pool's mapped pages.
class PlainSegments final : public framework::SegmentSource {
 public:
  explicit PlainSegments(std::unique_ptr<SlabBackend> slabs) : slabs_(std::move(slabs)) {}

  void* take(std::size_t size, void* /*stream*/) noexcept override {
    const Result<Address> address = slabs_->allocate(size);
    return address ? to_pointer(*address) : nullptr;
  }

  void give_back(void* segment, std::size_t size) noexcept override {
    // Only a lost context makes it fail, which the program's next call reports.
    static_cast<void>(slabs_->free(Range::sized(address_of(segment), size)));
  }

  Status allow_access_from(DeviceContext& peer) { return slabs_->allow_access_from(peer); }

 private:
  std::unique_ptr<SlabBackend> slabs_;
};

}  // namespace ullage::detail
