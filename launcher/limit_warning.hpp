#pragma once

#include <span>

#include "system/host_memory.hpp"

namespace ullage::cli {

/// Says, once, that a job with no budget is near a limit at which it would fail or be killed.
class LimitWarning {
 public:
  /// `resident` is what those processes hold between them.
  void look(std::span<const int> pids, detail::Bytes resident);

 private:
  detail::HostMemoryReader reader_;
  bool has_warned_ = false;
};

}  // namespace ullage::cli
