#pragma once

#include "backend/cuda/api.hpp"
#include "backend/cuda_like/gpu.hpp"

namespace ullage::detail::cuda {

/// One device's primary context, which the caller has retained.
class CudaGpu final : public cuda_like::Gpu {
 public:
  CudaGpu(const Api& loaded, Ordinal index, Bytes total, Context primary) noexcept;

  /// Asks the driver nothing, so it suits a single question.
  CudaGpu(const Api& loaded, Ordinal index, const cuda_like::Features& abilities,
          Context primary) noexcept
      : Gpu(loaded, index, abilities), cuda(loaded), context(primary) {}

  [[nodiscard]] Status reach(const Gpu& owner) const override;

  const Api& cuda;
  void* const context;

 private:
  [[nodiscard]] Switch enter() const noexcept override;
  void leave(const Switch& made) const noexcept override;
};

}  // namespace ullage::detail::cuda
