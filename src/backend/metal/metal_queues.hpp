#pragma once

#include <map>
#include <mutex>

#include "backend/metal/command_stream.hpp"

namespace ullage::detail::metal {

class MetalQueues final : public Queues {
 public:
  MetalQueues(const Gpu& gpu, std::shared_ptr<CommandStream> default_stream);

  Result<std::shared_ptr<CommandStream>> find(Stream stream);

  Result<Stream> create_stream() override;
  Result<StreamLife> admit_stream(Stream stream) override;
  void release_stream(Stream stream) noexcept override;
  Status synchronize(Stream stream) override;
  Result<std::unique_ptr<Timestamp>> record_time(Stream stream) override;
  Result<Fence> record(Stream stream) override;
  Status wait(Stream stream, DeviceEvent& event) override;
  Status synchronize_all() override;
  Status take_failure() override;

 private:
  /// Metal cannot wait for a whole device, so a released queue stays until its work is over.
  struct Entry {
    std::shared_ptr<CommandStream> stream;
    int holds = 0;
    std::uint64_t last_hold = 0;  ///< Tells whether it came back while the lock was not held.
    Fence last_work{};            ///< Set once it has no holds, if Metal gave a command buffer.
  };

  Result<Stream> hold(Object queue);

  /// Marks the end of the work on a queue, given a copy of its entry from before the call.
  Result<Fence> mark_last_work(const Entry& seen);
  void drop_finished() noexcept;

  const Gpu& gpu_;

  std::mutex mutex_;
  std::map<void*, Entry> entries_;  ///< By handle.
  std::uint64_t holds_so_far_ = 0;
};

}  // namespace ullage::detail::metal
