#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <random>

#include "doubles/clock.hpp"
#include "doubles/cuda/storage.hpp"

namespace ullage::testing::driver_model {

using Effect = std::function<void(const Footprint& target, const Footprint& source)>;

/// A kernel, copy or callback.
struct Work {
  std::size_t device = 0;
  Footprint target;
  Footprint source;
  Effect effect;  ///< May be empty.
};

/// Holds work back for as long as it can, then runs it in a random order that the clocks allow.
class Scheduler {
 public:
  explicit Scheduler(std::mt19937_64& random) : random_(random) {}

  /// Queues work behind the stream's clock and moves the clock past it. A race is a violation.
  void submit(std::uint64_t stream, Clock& clock, Work work);

  /// Runs what the clock covers, and nothing else.
  void finish(const Clock& clock);

  /// Runs a random amount of what the clock covers, often none, and says if all of it has run.
  bool poll(const Clock& clock);

  /// Gives memory the contents that it will have once the clock is reached. The work stays pending.
  void run_ahead(const Clock& clock);

  /// From now on, work that has finished still counts in races until the host has waited for it.
  /// Keeps a race from being missed when later work pushes one side of it out of its queue.
  void remember_unawaited_work() { remembers_ = true; }

  /// Runs nothing.
  [[nodiscard]] bool is_done(const Clock& clock) const;

  /// Joins two clocks and drops finished work, so that clocks stay short.
  void join(Clock& clock, const Clock& other) const;

  /// Covers the pending or unawaited work that matches. It has no marks if nothing does.
  [[nodiscard]] Clock pending_where(const std::function<bool(const Work&)>& matches) const;
  [[nodiscard]] std::size_t pending_on(std::uint64_t stream) const;

 private:
  struct Entry {
    std::uint64_t ticket;
    Clock after;
    Work work;
    bool has_run = false;
  };
  using Queues = std::map<std::uint64_t, std::deque<Entry>>;  ///< By stream. None is empty.

  [[nodiscard]] bool is_done(Mark mark) const;
  [[nodiscard]] bool is_unawaited(Mark mark) const;
  [[nodiscard]] static bool races(const Queues& queues, const Work& work, const Clock& after);
  static void run(Entry& entry);
  void finish_first(std::uint64_t stream);
  void step_towards(const Clock& clock);
  void remember(std::uint64_t stream, Entry entry);
  void forget(const Clock& awaited);

  std::mt19937_64& random_;
  std::uint64_t last_ticket_ = 0;
  Queues queues_;
  Queues unawaited_;
  bool remembers_ = false;
};

}  // namespace ullage::testing::driver_model
