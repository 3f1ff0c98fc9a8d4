#pragma once

#include <map>
#include <vector>

#include "core/range.hpp"

namespace ullage::detail {

/// Measures how much memory huge pages are wasting.
///
/// One write brings in a whole huge page, and afterwards nothing tells the rest of it from zeros
/// that were written on purpose. So about one large page in 32 is left to small pages, where the
/// kernel knows exactly which were touched.
class TouchSamples {
 public:
  explicit TouchSamples(Bytes large_page) noexcept : large_page_(large_page) {}

  /// Takes the samples that are due from a newly committed range, and returns their addresses.
  std::vector<Address> take_from(Range range);

  /// Drops the samples in a range that has lost its pages.
  void forget(Range range) noexcept;

  /// Roughly how much small pages would have saved, or 0 if too few samples show any waste.
  [[nodiscard]] Bytes barely_written() const noexcept;

 private:
  Bytes large_page_;
  Bytes pages_since_sample_ = 0;

  /// Each sample, and how many large pages it stands for.
  std::map<Address, Bytes> samples_;
};

}  // namespace ullage::detail
