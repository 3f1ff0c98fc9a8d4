#include "streams/device_wide_fence.hpp"

#include <algorithm>
#include <utility>

#include "streams/device_streams.hpp"

namespace ullage::detail {
namespace {

class JoinedFences final : public DeviceEvent {
 public:
  explicit JoinedFences(std::vector<Fence> fences) noexcept : fences_(std::move(fences)) {}

  Result<bool> is_done() override {
    return std::all_of(fences_.begin(), fences_.end(), has_passed);
  }

  Status wait() override {
    Status status;
    for (auto fence = fences_.begin(); status && fence != fences_.end(); ++fence) {
      status = (*fence)->wait();
    }
    return status;
  }

 private:
  const std::vector<Fence> fences_;
};

}  // namespace

Fence join_fences(std::vector<Fence> fences) {
  return std::make_shared<JoinedFences>(std::move(fences));
}

Result<bool> DeviceWideFence::is_done() {
  return streams_.last_finished_wait() >= passed_by_;
}

Status DeviceWideFence::wait() {
  return is_open() || *is_done() ? Status() : streams_.synchronize_unless_capturing();
}

void DeviceWideFence::close() noexcept {
  std::unique_lock guard(mutex_);
  passed_by_ = streams_.last_begun_wait() + 1;
  const std::vector<std::function<void()>> jobs = std::exchange(after_close_, {});
  guard.unlock();
  for (const auto& job : jobs) {
    job();
  }
}

void DeviceWideFence::after_close(std::function<void()> job) {
  std::unique_lock guard(mutex_);
  if (is_open()) {
    after_close_.push_back(std::move(job));
    return;
  }
  guard.unlock();
  job();
}

}  // namespace ullage::detail
