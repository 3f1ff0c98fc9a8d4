#pragma once

#include <cstdint>
#include <vector>

#include "ullage/device.hpp"
#include "ullage/export.h"
#include "ullage/tensor.hpp"

namespace ullage {

/// Measures copies between ordinary host memory and a device, in 10^9 bytes a second.
class ULLAGE_API MemoryBandwidthProfiler {
 public:
  /// Times one upload and one download of `transfer_size` elements, and records the figure.
  Result<double> measure_bandwidth(Device device, std::int64_t transfer_size, DType dtype);

  /// The average and the peak are 0 until something has been measured.
  [[nodiscard]] double average_bandwidth() const noexcept;
  [[nodiscard]] double peak_bandwidth() const noexcept;

 private:
  std::vector<double> figures_;
};

}  // namespace ullage
