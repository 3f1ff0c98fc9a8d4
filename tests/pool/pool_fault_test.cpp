#include <gtest/gtest.h>

#include "backend/host/host_backend.hpp"
#include "backend/simulated/simulated_backend.hpp"
#include "support/busy_history.hpp"
#include "support/pool_model.hpp"

namespace ullage::detail {
namespace {

using testing::kBusyBudget;
using testing::PoolModel;
using testing::StrictBackend;

/// Plays the history with the back end's failures, then shows that the pool has lost nothing.
void survives(StrictBackend& backend, bool has_memory) {
  {
    PoolModel model(backend, {.budget = kBusyBudget, .has_memory = has_memory});
    const auto allocate = [&](Bytes size) {
      model.allocate({size});
      model.check();
    };
    testing::play_busy_history(
        allocate, [&](std::size_t choice) { model.free(choice); }, [&] { model.trim(); });
    model.free_all();

    backend.should_fail = [](std::uint64_t) { return false; };
    ASSERT_TRUE(model.allocate({kBusyBudget}));
    model.free_all();
    model.trim();
    model.check();
    EXPECT_EQ(backend.committed.size(), 0U);
  }
  EXPECT_EQ(backend.reserved.size(), 0U);
}

/// Each run fails `length` calls in a row.
void fail_each_call_in_turn(Backend& inner, bool has_memory, std::uint64_t length,
                            MoveOutcome outcome) {
  StrictBackend clean(inner);
  survives(clean, has_memory);
  ASSERT_GT(clean.calls, 30U);

  for (std::uint64_t first = 0; first < clean.calls; ++first) {
    SCOPED_TRACE("failing call " + std::to_string(first));
    StrictBackend backend(inner);
    backend.should_fail = [=](std::uint64_t call) {
      return call >= first && call - first < length;
    };
    backend.failed_move = outcome;
    survives(backend, has_memory);
  }
}

TEST(PoolFaults, FailingEachCallInTurnLeaksNothingOnTheHost) {
  HostBackend backend;
  fail_each_call_in_turn(backend, /*has_memory=*/true, 1, MoveOutcome::refused);
}

TEST(PoolFaults, LongOutagesAndLostAddressesLeakNothing) {
  for (const std::uint64_t length : {1U, 3U, 1'000'000U}) {
    for (const MoveOutcome outcome : {MoveOutcome::refused, MoveOutcome::destination_lost}) {
      // Scarce addresses make the pool release them as it goes, so those calls fail too.
      SimulatedBackend backend({{64, 4 * kKiB, 2 * kMiB, true}, kUnlimited, 100 * kMiB});
      fail_each_call_in_turn(backend, /*has_memory=*/false, length, outcome);
    }
  }
}

TEST(StrictBackend, NoticesEachBrokenRule) {
  SimulatedBackend inner;
  StrictBackend backend(inner);
  const Range range = Range::sized(backend.reserve(2 * kMiB).value(), 2 * kMiB);
  static_cast<void>(backend.commit(range));
  static_cast<void>(backend.commit(range));
  backend.in_use.add(range);
  static_cast<void>(backend.move(range, range.end));
  static_cast<void>(backend.decommit(range));
  EXPECT_EQ(backend.broken_rules, (std::vector<std::string>{

                                      "named addresses that have pages",
                                      "took pages from under a live block",
                                      "named addresses that are not reserved",
                                      "named addresses that have no pages",
                                      "took pages from under a live block",
                                  }));
}

}  // namespace
}  // namespace ullage::detail
