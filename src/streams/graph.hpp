#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "streams/device_streams.hpp"

namespace ullage::detail {

/// The graphs that share some memory, which pools keep for them until this goes. Thread-safe.
class Graph {
 public:
  explicit Graph(DeviceStreams& streams)
      : streams_(streams), fence_(std::make_shared<DeviceWideFence>(streams)) {}
  ~Graph();

  /// `prepare` runs once the stream is known to be fit, while pools can still wait and move pages.
  Status begin_capture(Stream stream, const std::function<void()>& prepare);
  void end_capture() noexcept;

 private:
  DeviceStreams& streams_;
  std::shared_ptr<DeviceWideFence> fence_;

  std::mutex mutex_;
  std::vector<std::unique_ptr<StreamHold>> capturing_;
};

}  // namespace ullage::detail
