#include "analysis/replay.hpp"

#include <algorithm>
#include <bit>

#include "core/text.hpp"

namespace ullage::detail::analysis {
namespace {

/// In steps and driver calls, not in time, so that every machine gives the same answer.
constexpr std::uint64_t kWorkForTryingEach = 8'000'000;

/// Leaves out `expandable_segments`, since both modes are always tried.
PytorchSettings parse_pytorch_settings(std::string_view configuration) {
  PytorchSettings settings;
  for (const std::string_view setting : split(configuration, ',')) {
    const std::size_t colon = setting.find(':');
    const std::string_view name = trim(setting.substr(0, colon));
    const std::uint64_t number = leading_number(setting.substr(colon + 1)).value_or(0);
    // PyTorch refuses to start with other values.
    if (name == "max_split_size_mb" && number >= 20 && number < kMaxSize / kMiB) {
      settings.split_limit = number * kMiB;
    } else if (name == "roundup_power2_divisions" && std::has_single_bit(number) && number < kGiB) {
      settings.divisions = number;
    }
  }
  return settings;
}

Bytes live_peak_of(const Script& script) noexcept {
  Bytes live = 0;
  Bytes peak = 0;
  for (const Step& step : script.steps) {
    live += step.kind == Step::Kind::allocate ? step.size : 0;
    live -= step.kind == Step::Kind::free ? step.size : 0;
    peak = std::max(peak, live);
  }
  return peak;
}

struct Trial {
  const Step* failed_step = nullptr;
  Bytes live = 0;  ///< When it ended.
  std::size_t steps_played = 0;
  Player::Figures figures;
};

Trial play(const Script& script, const Contender& contender, Bytes budget) {
  const std::unique_ptr<Player> player =
      contender.allocator == Allocator::ullage
          ? make_pool_player(script, contender.device_name, budget)
          : make_pytorch_model(script, contender.settings, budget);
  Trial trial;
  for (const Step& step : script.steps) {
    if (step.kind == Step::Kind::allocate) {
      if (!player->allocate(step)) {
        trial.failed_step = &step;
        break;
      }
      trial.live += step.size;
    } else if (step.kind == Step::Kind::free) {
      player->deallocate(step);
      trial.live -= step.size;
    } else if (step.kind == Step::Kind::flush || budget == kUnlimited) {
      // With no budget, a forced flush stands for the job's own device, whose size is not recorded.
      player->flush();
    }
    ++trial.steps_played;
  }
  trial.figures = player->figures();
  return trial;
}

class BudgetSearch {
 public:
  BudgetSearch(const Script& script, const Contender& contender)
      : script_(script),
        contender_(contender),
        is_host_pool_(contender.allocator == Allocator::ullage &&
                      contender.device_name.starts_with("host")),
        page_(is_host_pool_ ? kHostPage : kGpuPage),
        untried_(round_up(live_peak_of(script), page_)) {}

  Fit run() {
    // A budget can fail where a smaller one does not, so only trying each finds the very smallest.
    // The host's pages are too many for that.
    do {
      try_budget(untried_);
    } while (!best_ && !is_host_pool_ && work_ < kWorkForTryingEach);
    const bool is_exact = best_.has_value();

    for (Bytes stride = round_up(untried_ / 1024 + 1, page_); !best_; stride *= 4) {
      try_budget(untried_ + stride);
    }
    while (untried_ < best_->min_budget) {
      try_budget(round_down(untried_ + (best_->min_budget - untried_) / 2, page_));
    }
    best_->is_exact = is_exact;
    return *best_;
  }

 private:
  void try_budget(Bytes budget) {
    const Trial trial = play(script_, contender_, budget);
    // Setting up costs something too, however soon the trial fails.
    work_ += trial.steps_played + script_.block_count / 16 + 100;
    work_ += contender_.allocator == Allocator::ullage ? trial.figures.driver_calls : 0;
    if (trial.failed_step == nullptr) {
      best_ = Fit{contender_.allocator, budget, trial.figures.driver_calls};
    } else {
      untried_ = std::max(budget + page_, trial.figures.next_different_budget);
    }
  }

  const Script& script_;
  const Contender& contender_;
  const bool is_host_pool_;
  const Bytes page_;
  Bytes untried_;  ///< The least budget that is above all those that failed.
  std::optional<Fit> best_;
  std::uint64_t work_ = 0;
};

}  // namespace

Script script_of(const DeviceHistory& device, std::size_t count) {
  Script script{{}, device.blocks.size(), device.stream_count};
  script.steps.reserve(count);
  const auto add = [&](Step::Kind kind, EventIndex event, BlockId id) {
    if (const Allocation& block = device.blocks[id]; block.size > 0) {
      script.steps.push_back({kind, event, id, block.stream, block.size});
    }
  };

  for (BlockId id = 0; id < device.blocks.size(); ++id) {
    if (device.blocks[id].allocated_at == kNoEvent) {
      add(Step::Kind::allocate, kNoEvent, id);
    }
  }
  auto flush = device.flushes.begin();
  for (EventIndex index = 0; index < count; ++index) {
    if (flush != device.flushes.end() && flush->event == index) {
      script.steps.push_back(
          {flush->is_forced ? Step::Kind::forced_flush : Step::Kind::flush, index});
      ++flush;
    }
    const Event& event = device.events[index];
    if (event.action == Action::allocate) {
      add(Step::Kind::allocate, index, event.block);
    } else if (event.action == Action::free) {
      add(Step::Kind::free, index, event.block);
    }
  }
  return script;
}

Contender contender_on(const DeviceHistory& device, Allocator allocator) {
  PytorchSettings settings = parse_pytorch_settings(device.allocator_settings);
  settings.is_expandable = allocator == Allocator::pytorch_expandable;
  return {allocator, device.name, settings};
}

Fit find_smallest_budget(const Script& script, const Contender& contender) {
  return BudgetSearch(script, contender).run();
}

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
