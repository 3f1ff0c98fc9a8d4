#include "runtime/run_observer.hpp"

#include <utility>

namespace ullage::detail {
namespace {

using namespace std::chrono_literals;

constexpr auto kSteadyAfter = 250ms;
constexpr auto kWaitingPeriod = 1s;

}  // namespace

void RunObserver::observe(DevicePool& pool, const Moment& now) {
  measure(pool, now);
  shed_if_waiting(pool, now);
}

void RunObserver::measure(DevicePool& pool, const Moment& now) {
  if (now.memory != last_change_.memory) {
    last_change_ = now;
    has_measured_since_change_ = false;
  }
  const bool has_settled = now.time - last_change_.time >= kSteadyAfter &&
                           !std::exchange(has_measured_since_change_, true);
  if (has_settled) {
    // Only now: pages that are still being filled would look sparse.
    pool.look_for_sparse_pages();
  }
  // Measuring walks the pool's pages, so it waits for a clearly higher peak.
  const Bytes margin = highest_measured_ / (has_settled ? 128 : 16);
  if (now.memory.resident() > highest_measured_ + margin) {
    highest_measured_ = now.memory.resident();
    pool.measure_outside();
  }
}

void RunObserver::shed_if_waiting(DevicePool& pool, const Moment& now) {
  const auto elapsed = now.time - period_start_.time;
  if (elapsed < kWaitingPeriod) {
    return;
  }
  // It may be waiting for a child process, whose growth it cannot see.
  const bool is_first_period = period_start_.processor_time == 0ns;
  if (!is_first_period && now.processor_time - period_start_.processor_time < elapsed / 20) {
    pool.engine().shed(kUnlimited);
  }
  period_start_ = now;
}

}  // namespace ullage::detail
