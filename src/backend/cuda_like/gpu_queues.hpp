#pragma once

#include <mutex>
#include <vector>

#include "backend/cuda_like/gpu.hpp"
#include "backend/queues.hpp"

namespace ullage::detail::cuda_like {

inline bool is_per_thread(Stream stream) noexcept {
  return address_of(stream.handle) == kPerThreadStream;
}

/// The streams and events of CUDA and HIP. Each adds its own `identify`.
class GpuQueues : public Queues {
 public:
  Result<Stream> create_stream() override;
  Result<StreamLife> admit_stream(Stream stream) override;
  void release_stream(Stream stream) noexcept override;
  [[nodiscard]] bool has_graphs() const noexcept override { return true; }
  Result<std::uint64_t> identify(Stream stream) override = 0;
  Result<bool> is_capturing(Stream stream) override;
  Status synchronize(Stream stream) override;
  Result<std::unique_ptr<Timestamp>> record_time(Stream stream) override;
  Result<Fence> record(Stream stream) override;
  Result<Fence> record_unless_capturing(Stream stream) override;
  Status wait(Stream stream, DeviceEvent& event) override;
  Status synchronize_all() override;

 protected:
  explicit GpuQueues(const Gpu& gpu);
  ~GpuQueues() = default;

  /// A handle that the driver rejects is the caller's mistake, not the system's.
  static Error blame_stream(const Error& error);

 private:
  class Event;

  static constexpr std::size_t kMostSpareEvents = 256;

  virtual Status check_is_ours(Stream stream) = 0;

  Status take_event(EventHandle& event);
  void put_back(EventHandle event) noexcept;

  const Gpu& gpu_;
  const Api& api_;

  std::mutex mutex_;
  std::vector<EventHandle> spare_events_;
};

}  // namespace ullage::detail::cuda_like
