#pragma once

#include <functional>

#include "analysis/replay.hpp"
#include "analysis/verdict/evidence.hpp"

namespace ullage::detail::analysis {

/// Finds the budget that a job would need after one change. A job that was refused is played up to
/// that request, and with it. Requires a history.
class WhatIf {
 public:
  explicit WhatIf(const Evidence& evidence);

  [[nodiscard]] Bytes unchanged() const noexcept { return unchanged_; }
  [[nodiscard]] Bytes with_allocator(Allocator allocator) const;
  [[nodiscard]] Bytes with_split_limit(Bytes limit) const;
  [[nodiscard]] Bytes without_leaks() const;
  [[nodiscard]] Bytes with_halved(const std::function<bool(const Allocation&)>& is_halved) const;

 private:
  const Evidence& evidence_;
  Contender own_;
  Script script_;
  Allocation request_;  ///< The block after the device's last.
  Bytes unchanged_ = 0;
};

}  // namespace ullage::detail::analysis
