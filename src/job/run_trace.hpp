#pragma once

#include <optional>
#include <variant>

#include "core/locks.hpp"
#include "job/counters.hpp"
#include "job/settings.hpp"
#include "trace/recorder.hpp"

namespace ullage::detail {

/// This process's trace under `ullage run --record`. It starts with the first event, so a fork that
/// only calls exec leaves no file. A failure is said once, and the job goes on. Thread-safe.
class RunTrace {
 public:
  using Event = std::variant<trace::Allocate, trace::Free, trace::Resident, trace::Refuse,
                             trace::Spill, trace::Pause>;

  explicit RunTrace(const RunSettings& settings) noexcept : settings_(settings) {}

  /// Forgets any trace so far. The next one is described in `counters`, which the command reads if
  /// `is_supervised`.
  void restart(TraceCounters& counters, bool is_supervised) noexcept;

  void record(const trace::Device& device, const Event& event, Stream stream) noexcept;

  /// For a process that is told its rank after it has started, as Ray's workers are.
  void note_rank(std::uint64_t rank) noexcept;

  /// Held across a fork, and while a device's description changes.
  PoolLock<SpinLock>& lock() noexcept { return lock_; }

 private:
  Status start();
  [[nodiscard]] bool is_first_of_its_rank(const std::string& label) const;
  Status write(const trace::Device& device, const Event& event, Stream stream);

  const RunSettings& settings_;
  PoolLock<SpinLock> lock_;
  TraceCounters* counters_ = nullptr;
  bool is_supervised_ = false;
  std::optional<trace::Recorder> recorder_;
};

}  // namespace ullage::detail
