#pragma once

#include <mutex>
#include <vector>

#include "backend/opencl/api.hpp"
#include "backend/queues.hpp"

namespace ullage::detail::opencl {

class OpenClQueues final : public Queues {
 public:
  explicit OpenClQueues(const Target& target) noexcept : target_(target), api_(*target.api) {}

  [[nodiscard]] Queue queue_of(Stream stream) const noexcept {
    return stream.handle != nullptr ? stream.handle : target_.default_queue;
  }

  Result<Stream> create_stream() override;
  Result<StreamLife> admit_stream(Stream stream) override;
  void release_stream(Stream stream) noexcept override;
  Status synchronize(Stream stream) override;
  Result<std::unique_ptr<Timestamp>> record_time(Stream stream) override;
  Result<Fence> record(Stream stream) override;
  Status wait(Stream stream, DeviceEvent& event) override;
  Status synchronize_all() override;

 private:
  void remember(Queue queue);

  const Target& target_;
  const Api& api_;

  // OpenCL cannot wait for a whole context, so we keep track of its work.
  std::mutex mutex_;
  std::vector<Queue> queues_;
  std::vector<Fence> released_work_;
};

}  // namespace ullage::detail::opencl
