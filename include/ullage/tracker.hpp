#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ullage/export.h"
#include "ullage/result.hpp"

namespace ullage {

namespace detail {
struct OpenSpan;
}  // namespace detail

// Here `_mb` is 2^20 bytes.

struct Checkpoint {
  std::string label;
  double allocated_mb = 0;
  double reserved_mb = 0;
};

/// What was allocated over a stretch of the program.
struct MemorySpan {
  std::string label;
  double start_mb = 0;
  double end_mb = 0;
  std::optional<double> peak_mb;  ///< Unset where the framework keeps no peak.
};

/// A label at which ever more is allocated, step after step.
struct Growth {
  std::string label;
  std::size_t steps = 0;
  double mb_per_step = 0;
};

/// Records what is allocated at named points, on one device. Use it from one thread at a time.
class ULLAGE_API GpuMemoryTracker {
 public:
  /// With no `device` it follows the current GPU, or the host's pools if there is none.
  explicit GpuMemoryTracker(std::optional<std::string> device = {}) : device_(std::move(device)) {}

  Status checkpoint(std::string label);

  /// Spans may nest and overlap. A pool that is destroyed before a span ends is missing from its
  /// peak.
  using Ticket = std::shared_ptr<detail::OpenSpan>;
  [[nodiscard]] Result<Ticket> begin_span(std::string label) const;
  Status end_span(const Ticket& ticket);

  /// A line for each checkpoint.
  [[nodiscard]] std::string report() const;

  /// A line for each span's label, with its highest peak, and a line for each growth.
  [[nodiscard]] std::string summary() const;

  /// Looks at each label that was seen five times or more. The first is left out as a warm-up, and
  /// the rest must rise throughout, so that neither one jump nor a noisy level is taken for a leak.
  [[nodiscard]] std::vector<Growth> growth() const;

  void clear() noexcept;

  std::vector<Checkpoint> checkpoints;
  std::vector<MemorySpan> spans;  ///< In the order that they ended.

 private:
  [[nodiscard]] Result<std::string> choose_device() const;

  std::optional<std::string> device_;
};

}  // namespace ullage
