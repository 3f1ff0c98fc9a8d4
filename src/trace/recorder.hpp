#pragma once

#include <chrono>
#include <string>
#include <unordered_map>

#include "trace/writer.hpp"
#include "ullage/block.hpp"

namespace ullage::detail::trace {

/// Writes this process's trace as things happen: it supplies the times, and names each stream when
/// it first appears. Not thread-safe.
class Recorder {
 public:
  static Result<Recorder> start(const std::string& path, const Device& device);

  /// Fills in the event's context, and writes it.
  template <typename Event>
  Status record(Event event, Stream stream) {
    const Result<Context> context = context_for(stream);
    if (!context) {
      return context.error();
    }
    event.context = *context;
    return writer_.write(std::move(event));
  }

  [[nodiscard]] Bytes size() const noexcept { return writer_.size(); }

 private:
  Recorder(Writer writer, Id device) : writer_(std::move(writer)), device_(device) {}

  Result<Context> context_for(Stream stream);

  Writer writer_;
  Id device_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::unordered_map<void*, Id> streams_{{nullptr, 0}};
};

}  // namespace ullage::detail::trace
