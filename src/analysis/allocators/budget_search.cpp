#include "analysis/allocators/budget_search.hpp"

#include <algorithm>

#include "analysis/allocators/pool_player.hpp"
#include "analysis/allocators/pytorch_model.hpp"

namespace ullage::detail::analysis {
namespace {

/// In steps and driver calls, not in time, so that every machine gives the same answer.
constexpr std::uint64_t kWorkForTryingEach = 8'000'000;

std::unique_ptr<Player> make_player(const Script& script, const Contender& contender,
                                    Bytes budget) {
  if (contender.allocator == Allocator::ullage) {
    return make_pool_player(script, contender.device_name, budget);
  }
  return make_pytorch_model(script, contender.settings, budget);
}

class BudgetSearch {
 public:
  BudgetSearch(const Script& script, const Contender& contender)
      : script_(script),
        contender_(contender),
        is_host_pool_(contender.allocator == Allocator::ullage &&
                      contender.device_name.starts_with("host")),
        page_(is_host_pool_ ? kHostPage : kGpuPage),
        untried_(round_up(script.live_peak(), page_)) {}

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

Contender contender_on(const DeviceHistory& device, Allocator allocator) {
  PytorchSettings settings = parse_pytorch_settings(device.allocator_settings);
  settings.is_expandable = allocator == Allocator::pytorch_expandable;
  return {allocator, device.name, settings};
}

Trial play(const Script& script, const Contender& contender, Bytes budget) {
  const std::unique_ptr<Player> player = make_player(script, contender, budget);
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

Fit find_smallest_budget(const Script& script, const Contender& contender) {
  return BudgetSearch(script, contender).run();
}

}  // namespace ullage::detail::analysis
