#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <vector>

#include "backend/queues.hpp"

namespace ullage::detail {

class DeviceStreams;

/// Stands for work that no event covers. Only waiting for the whole device shows that it is over.
///
/// A graph can be launched again and again, on any stream, so its fence stays *open* until the
/// graph is released. Waiting for an open fence does nothing.
class DeviceWideFence final : public DeviceEvent {
 public:
  /// A new fence is open.
  explicit DeviceWideFence(DeviceStreams& streams) noexcept : streams_(streams) {}

  Result<bool> is_done() override;
  Status wait() override;

  [[nodiscard]] bool is_open() const noexcept { return passed_by_ == kOpen; }

  /// Says that all of its work has been queued.
  void close() noexcept;

  /// Runs `job`, which must not throw, now or when it closes.
  void after_close(std::function<void()> job);

 private:
  static constexpr std::uint64_t kOpen = ~std::uint64_t{0};

  DeviceStreams& streams_;

  /// The first of the device's waits that began after it closed.
  std::atomic<std::uint64_t> passed_by_ = kOpen;

  std::mutex mutex_;
  std::vector<std::function<void()>> after_close_;
};

/// A fence that passes once all of `fences` have.
Fence join_fences(std::vector<Fence> fences);

}  // namespace ullage::detail
