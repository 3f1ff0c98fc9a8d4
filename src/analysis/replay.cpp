#include "analysis/replay.hpp"

#include "analysis/allocators/budget_search.hpp"

namespace ullage::detail::analysis {

Outcome replay(const DeviceHistory& device, Allocator allocator, Bytes budget) {
  const Script script = script_of(device, device.events.size());
  const Trial trial = play(script, contender_on(device, allocator), budget);
  Outcome outcome{std::nullopt, trial.figures.reserved_peak, trial.figures.driver_calls};
  if (const Step* step = trial.failed_step) {
    outcome.failure = Failure{.event = step->event,
                              .stack = device.blocks[step->block].stack,
                              .requested = step->size,
                              .live = trial.live,
                              .reserved = trial.figures.reserved};
  }
  return outcome;
}

Fit fit_of(const DeviceHistory& device, Allocator allocator) {
  const Script script = script_of(device, device.events.size());
  const Contender contender = contender_on(device, allocator);
  Fit fit = find_smallest_budget(script, contender);
  fit.reserved_peak = play(script, contender, kUnlimited).figures.reserved_peak;
  return fit;
}

std::vector<Fit> compare_allocators(const DeviceHistory& device) {
  std::vector<Fit> fits;
  if (device.history != History::none) {
    for (const Allocator allocator : kAllocators) {
      fits.push_back(fit_of(device, allocator));
    }
  }
  return fits;
}

}  // namespace ullage::detail::analysis
