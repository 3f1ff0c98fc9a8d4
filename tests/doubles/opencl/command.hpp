#pragma once

#include <functional>

#include "doubles/opencl/call.hpp"

namespace ullage::testing::opencl_double {

enum class Intent { read, write };

/// One command on its way to the driver: say what it uses, then submit it. If the driver refuses
/// it, no memory is charged and no use is recorded.
class Command {
 public:
  /// Enqueues on the driver's queue, without blocking, given a wait list and a place for the event.
  using Enqueue = std::function<cl_int(cl_command_queue, cl_uint, const cl_event*, cl_event*)>;

  Command(Call& call, cl_command_queue queue, cl_uint wait_count, const cl_event* wait_list);

  /// Notes a use of a whole buffer, and returns the driver's handle for it.
  cl_mem use(cl_mem buffer, Intent intent);

  /// Notes a use of a range. Against other commands the whole buffer still counts, as OpenCL says.
  cl_mem use(cl_mem buffer, Intent intent, std::size_t offset, std::size_t size);

  void use_host_memory(const void* address) { host_memory_ = address; }

  /// Whether those commands are certain to finish before this one starts.
  [[nodiscard]] bool follows(const Clock& commands) const;

  void submit(cl_event* event_out, cl_bool blocking, const Enqueue& enqueue);

 private:
  struct Access {
    std::shared_ptr<Buffer> buffer;
    Extent bytes;
    bool writes;
  };

  [[nodiscard]] bool follows(Mark command) const;
  void require_room() const;
  void record();
  void record_access(const Access& access, Mark self) const;
  [[nodiscard]] cl_int wait(cl_event real_event, cl_int final_status);

  Call& call_;
  std::shared_ptr<Queue> queue_;
  std::vector<cl_event> real_waits_;
  std::vector<Access> accesses_;
  const void* host_memory_ = nullptr;
  Clock clock_;
};

}  // namespace ullage::testing::opencl_double
