#pragma once

#include <chrono>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "core/tags.hpp"
#include "trace/call_sites.hpp"
#include "trace/writer.hpp"
#include "ullage/block.hpp"

namespace ullage::detail::trace {

/// Writes this process's trace as things happen: it supplies the times and call sites, and names
/// each device and stream when it first appears. Not thread-safe.
class Recorder {
 public:
  static Result<Recorder> start(const std::string& path,
                                std::optional<std::uint64_t> rank = std::nullopt,
                                Tail* tail = nullptr);

  /// Fills in the event's context, and writes it.
  template <typename Event>
  Status record(const Device& device, Event event, Stream stream) {
    const Result<Context> context = context_for(device, stream, needs_site(device, event));
    if (!context) {
      return context.error();
    }
    event.context = *context;
    if constexpr (std::is_same_v<Event, Allocate> || std::is_same_v<Event, Pause>) {
      const Result<Id> tag = id_of_threads_tag();
      if (!tag) {
        return tag.error();
      }
      event.context.tag = *tag;
    }
    return writer_.write(std::move(event));
  }

  /// Describes the process again, now with a rank.
  Status note_rank(std::uint64_t rank);
  Status flush() { return writer_.flush(); }

 private:
  Recorder(Writer writer, Process process)
      : writer_(std::move(writer)), process_(std::move(process)) {}

  /// The host's small blocks are many, and add up to little.
  static bool needs_site(const Device& device, const Allocate& event) noexcept {
    return event.size >= 64 * kKiB || device.name != "host";
  }
  static bool needs_site(const Device& /*device*/, const Refuse& /*event*/) noexcept {
    return true;
  }
  static bool needs_site(const Device& /*device*/, const auto& /*event*/) noexcept { return false; }

  Result<Context> context_for(const Device& device, Stream stream, bool with_site);
  Result<Id> id_of_threads_tag();

  Writer writer_;
  Process process_;
  CallSites sites_;
  std::unordered_set<Id> devices_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::unordered_map<void*, Id> streams_{{nullptr, 0}};
  std::unordered_map<detail::Tag, Id> tags_{{kNoTag, 0}};
};

}  // namespace ullage::detail::trace
