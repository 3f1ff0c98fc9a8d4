#pragma once

#include <chrono>

#include "backend/host/system_memory.hpp"
#include "runtime/device_pool.hpp"

namespace ullage::detail {

/// Picks the moments for what the watching thread does only under `ullage run`: measuring for the
/// summary, and giving idle pages back while the job waits.
class RunObserver {
 public:
  struct Moment {
    std::chrono::steady_clock::time_point time;
    os::ProcessMemory memory;
    std::chrono::nanoseconds processor_time{};
  };

  void observe(DevicePool& pool, const Moment& now);

 private:
  void measure(DevicePool& pool, const Moment& now);
  void shed_if_waiting(DevicePool& pool, const Moment& now);

  Moment last_change_;
  bool has_measured_since_change_ = false;
  Bytes highest_measured_ = 0;
  Moment period_start_;
};

}  // namespace ullage::detail
