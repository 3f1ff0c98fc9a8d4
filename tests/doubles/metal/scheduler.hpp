#pragma once

#include <deque>
#include <map>

#include "doubles/metal/objects.hpp"

namespace ullage::testing::metal_model {

/// Runs committed commands as late as it can, and checks each pass for races.
class Scheduler {
 public:
  std::uint64_t add_timeline();

  void commit(CommandBuffer& commands);

  /// Runs the buffer's commands and only what they need. False if a wait cannot end yet.
  bool finish(CommandBuffer& commands);

  /// Runs up to the first committed signal of at least `value`. False if a wait cannot end yet.
  bool reach(SharedEvent& event, std::uint64_t value);

  [[nodiscard]] std::size_t pending() const;
  void run_all();
  void signal_from_host(SharedEvent& event, std::uint64_t value);

  // The host has learned that this work is over, so whatever it commits next comes after it.
  void observe(const CommandBuffer& commands);
  void observe(const SharedEvent& event);

 private:
  /// One queue's commands, by ticket. It outlasts the queue, as its marks do.
  struct Timeline {
    std::uint64_t last_ticket = 0;
    std::map<std::uint64_t, Command> pending;
    Order awaited;  ///< By the waits that have ended.
    std::deque<std::shared_ptr<Trace>> unseen;
  };

  bool run(Mark mark);
  bool run_what_precedes(const Command& command);
  void perform(Command& command);
  void observe(const Order& order);

  std::deque<Timeline> timelines_;
  std::uint64_t host_time_ = 0;
  double gpu_seconds_ = 1;
};

}  // namespace ullage::testing::metal_model
