#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "backend/host/host_backend.hpp"
#include "backend/simulated/simulated_backend.hpp"
#include "support/pool_model.hpp"

namespace ullage::detail {
namespace {

using testing::ModelOptions;
using testing::PoolModel;
using testing::StrictBackend;

struct Step {
  enum Kind { allocate, free, trim, shed, fork } kind = allocate;
  Bytes size = 0;
  Bytes alignment = 0;
};

std::ostream& operator<<(std::ostream& out, const Step& step) {
  return out << "{kind " << step.kind << ", size " << step.size << ", alignment " << step.alignment
             << "}";
}

rc::Gen<Bytes> any_between(Bytes low, Bytes high) {
  return rc::gen::resize(rc::kNominalSize, rc::gen::inRange(low, high));
}

std::vector<Step> any_steps(std::size_t count) {
  using namespace rc::gen;
  const auto kind = weightedElement<Step::Kind>(
      {{50, Step::allocate}, {40, Step::free}, {1, Step::trim}, {2, Step::shed}, {1, Step::fork}});
  const auto size = weightedOneOf<Bytes>(
      {{3, any_between(1, 8 * kKiB)},
       {3, any_between(1, 2 * kMiB)},
       {3, any_between(kMiB, 12 * kMiB)},
       {1, element<Bytes>(4 * kKiB, kMiB, kMiB + 1, 2 * kMiB, 4 * kMiB, 16 * kMiB)}});
  const auto alignment =
      weightedElement<Bytes>({{20, 0}, {1, 8}, {1, 512}, {1, 64 * kKiB}, {1, 8 * kMiB}});
  return *container<std::vector<Step>>(count,
                                       build<Step>(set(&Step::kind, kind), set(&Step::size, size),
                                                   set(&Step::alignment, alignment)));
}

void apply(const Step& step, PoolModel& model) {
  switch (step.kind) {
    case Step::allocate:
      model.allocate({step.size, step.alignment});
      break;
    case Step::free:
      model.free(step.size);
      break;
    case Step::trim:
      model.trim();
      break;
    case Step::shed:
      model.pool().idle().shed(step.size);
      break;
    case Step::fork:
      model.pool().before_fork();
      model.pool().after_fork();
      break;
  }
}

void agrees_with_the_model(Backend& inner, const ModelOptions& options, std::size_t step_count) {
  StrictBackend backend(inner);
  {
    PoolModel model(backend, options);
    for (const Step& step : any_steps(step_count)) {
      apply(step, model);
      model.check();
    }
    // Some runs end with live blocks, which the pool must also give back.
    if (*rc::gen::arbitrary<bool>()) {
      model.free_all();
    }
  }
  RC_ASSERT(backend.broken_rules.empty());
  RC_ASSERT(backend.committed.size() == 0U);
  RC_ASSERT(backend.reserved.size() == 0U);
}

Capabilities any_capabilities() {
  return {.alignment = *rc::gen::element<Bytes>(64, 256, 512),
          .small_page = *rc::gen::element<Bytes>(4 * kKiB, 64 * kKiB, 2 * kMiB),
          .large_page = 2 * kMiB,
          .recycling_is_cheap = *rc::gen::element(1, 0) == 1};
}

TEST(PoolProperties, HoldWithinABudget) {
  EXPECT_TRUE(rc::check([] {
    const Bytes budget = *any_between(kMiB, 80 * kMiB);
    SimulatedBackend backend({any_capabilities()});
    agrees_with_the_model(backend, {.budget = budget, .guaranteed = budget}, 300);
  }));
}

TEST(PoolProperties, HoldWhenTheDeviceIsTheLimit) {
  EXPECT_TRUE(rc::check([] {
    const Bytes capacity = *any_between(kMiB, 80 * kMiB);
    SimulatedBackend backend({any_capabilities(), capacity});
    agrees_with_the_model(backend, {.guaranteed = capacity}, 300);
  }));
}

TEST(PoolProperties, HoldWhenAddressesAreScarce) {
  EXPECT_TRUE(rc::check([] {
    SimulatedBackend backend({any_capabilities(), kUnlimited, *any_between(8 * kMiB, 200 * kMiB)});
    agrees_with_the_model(backend, {}, 300);
  }));
}

TEST(PoolProperties, HoldOnRealMemoryWithContentsIntact) {
  EXPECT_TRUE(rc::check([] {
    const Bytes budget = *any_between(8 * kMiB, 40 * kMiB);
    const MoveSupport moves = *rc::gen::element(MoveSupport::none, MoveSupport::within_one_mapping,
                                                MoveSupport::across_mappings);
    HostBackend backend({.moves = std::min(moves, probe_move_support())});
    agrees_with_the_model(backend, {.budget = budget, .has_memory = true, .guaranteed = budget},
                          80);
  }));
}

}  // namespace
}  // namespace ullage::detail
