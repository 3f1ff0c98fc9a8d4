#include "pool/pool_core.hpp"

#include <algorithm>
#include <random>
#include <thread>

#include "backend/host/host_backend.hpp"
#include "backend/simulated/simulated_backend.hpp"
#include "doubles/strict_backend.hpp"
#include "support/matchers.hpp"

namespace ullage::detail {
namespace {

constexpr Capabilities kLikeTheHost{64, 4 * kKiB, 2 * kMiB, true};

struct Hooks final : PoolHooks {
  void before_growth(Bytes /*size*/) noexcept override { ++growths; }
  void grew(Bytes /*resident*/) noexcept override { on_grown(); }
  bool reclaim(Bytes size) override { return on_reclaim(size); }

  int growths = 0;
  std::function<void()> on_grown = [] {};
  std::function<bool(Bytes)> on_reclaim = [](Bytes /*size*/) { return false; };
};

struct Rig {
  explicit Rig(const SimulatedDevice& device = {kLikeTheHost}, Bytes budget = kUnlimited)
      : simulated(device), pool(backend, {.budget = {budget}, .hooks = &hooks}) {}
  Rig(const Rig&) = delete;
  Rig& operator=(const Rig&) = delete;
  ~Rig() {
    EXPECT_THAT(pool.inspect().check_invariants(), Succeeds());
    EXPECT_THAT(backend.broken_rules, ::testing::IsEmpty());
  }

  Block allocate(Bytes size) { return pool.allocate({size}).value(); }

  /// Leaves 32 MiB live and 32 MiB idle, in alternating blocks of 4 MiB.
  void fragment() {
    std::vector<Block> blocks(16);
    for (Block& block : blocks) {
      block = allocate(4 * kMiB);
    }
    for (std::size_t index = 0; index < blocks.size(); index += 2) {
      pool.deallocate(blocks[index]);
    }
  }

  SimulatedBackend simulated;
  testing::StrictBackend backend{simulated};
  Hooks hooks;
  PoolCore pool;
};

TEST(PoolCore, TakesNothingUntilAskedAndReusesWhatItHas) {
  Rig rig;
  EXPECT_EQ(rig.backend.calls, 0U);
  rig.pool.deallocate(rig.allocate(10 * kMiB));
  const std::uint64_t calls = rig.backend.calls;
  rig.allocate(3 * kMiB);
  rig.allocate(7 * kMiB);
  EXPECT_EQ(rig.backend.calls, calls);
  EXPECT_EQ(rig.backend.committed_peak, 10 * kMiB);
}

TEST(PoolCore, MovesIdlePagesRatherThanTakingMore) {
  Rig rig;
  rig.fragment();
  const std::uint64_t commits = rig.backend.commits;
  rig.allocate(32 * kMiB);
  EXPECT_EQ(rig.backend.commits, commits);
  EXPECT_EQ(rig.backend.committed_peak, 64 * kMiB);
}

TEST(PoolCore, WhereMovingIsDearItWaitsUntilThereIsNoRoom) {
  Rig roomy(SimulatedDevice{});
  roomy.fragment();
  roomy.allocate(32 * kMiB);
  EXPECT_EQ(roomy.backend.moves, 0U);

  Rig by_budget(SimulatedDevice{}, 64 * kMiB);
  Rig by_device({.capacity = 64 * kMiB});
  for (Rig* rig : {&by_budget, &by_device}) {
    rig->fragment();
    rig->allocate(32 * kMiB);
    EXPECT_GT(rig->backend.moves, 0U);
  }
}

TEST(PoolCore, PagesPassBetweenSmallAndLargeBlocks) {
  Rig rig;
  rig.pool.deallocate(rig.allocate(48 * kMiB));
  for (int block = 0; block < 12; ++block) {
    rig.allocate(kMiB);
  }
  EXPECT_EQ(rig.backend.committed_peak, 48 * kMiB);
  rig.allocate(48 * kMiB);
  EXPECT_EQ(rig.backend.committed_peak, 60 * kMiB);
}

TEST(PoolCore, AtANewPeakItGivesBackTheIdlePartsOfLargePages) {
  Rig rig;
  std::vector<Block> blocks(64);
  for (Block& block : blocks) {
    block = rig.allocate(3 * kMiB);
  }
  for (std::size_t index = 0; index < blocks.size(); index += 2) {
    rig.pool.deallocate(blocks[index]);
  }
  rig.allocate(200 * kMiB);
  EXPECT_LE(rig.backend.committed_peak, (96 + 200 + 6) * kMiB);
}

TEST(PoolCore, BlocksThatGrowInEachStepStayCloseToTheirLiveBytesAndSeldomMove) {
  Rig rig;
  std::vector<Block> blocks(24);
  std::uint64_t early_moves = 0;
  for (Bytes step = 0; step < 40; ++step) {
    for (Block& block : blocks) {
      const Block outgrown = std::exchange(block, rig.allocate(16 * kMiB + step * 16 * kKiB));
      if (step > 0) {
        rig.pool.deallocate(outgrown);
      }
    }
    early_moves = step < 20 ? rig.backend.moves : early_moves;
  }
  EXPECT_LE(rig.backend.committed_peak, rig.pool.statistics().live_peak_bytes + 6 * kMiB);
  EXPECT_LT(rig.backend.moves - early_moves, 20U);
}

TEST(PoolCore, SpansChangeNeitherWhereBlocksGoNorWhichPagesItKeeps) {
  for (const Capabilities device : {kLikeTheHost, SimulatedDevice{}.capabilities}) {
    for (const Bytes budget : {kUnlimited, 8 * kGiB}) {
      const auto history = [&](bool has_spans) {
        Rig rig({device}, budget);
        std::mt19937 random(1);
        std::array<Block, 40> blocks;
        std::vector<std::pair<Address, Bytes>> seen;
        for (int step = 0; step < 2000; ++step) {
          Block& block = blocks.at(random() % blocks.size());
          rig.pool.deallocate(
              std::exchange(block, rig.allocate(1 + random() % (kKiB << random() % 17))));
          seen.emplace_back(BlockAccess::address(block), rig.pool.inspect().resident());
          if (has_spans && step % 7 == 0) {
            rig.pool.inspect().restart_recent_peak();
          }
        }
        return seen;
      };
      EXPECT_EQ(history(true), history(false));
    }
  }
}

TEST(PoolCore, SmallAndLargeBlocksThatTakeTurnsShareOnePeak) {
  Rig rig({kLikeTheHost}, kGiB);
  const auto step = [&] {
    rig.pool.deallocate(rig.allocate(8 * kMiB));
    rig.pool.deallocate(rig.allocate(kMiB));
  };
  step();
  step();
  step();
  EXPECT_EQ(rig.hooks.growths, 2);
  EXPECT_EQ(rig.pool.statistics().live_peak_bytes, 8 * kMiB);
}

TEST(PoolCore, UnderPressureItGivesBackTheFreePartsOfLargePages) {
  Rig rig({kLikeTheHost}, 16 * kMiB);
  std::vector<Block> blocks(256);
  for (Block& block : blocks) {
    block = rig.allocate(64 * kKiB);
  }
  for (std::size_t index = 0; index < blocks.size(); ++index) {
    if (index % 16 != 0) {
      rig.pool.deallocate(blocks[index]);
    }
  }
  EXPECT_TRUE(rig.pool.allocate({15 * kMiB}).ok());
}

TEST(PoolCore, AmongManyHolesATightBudgetSeldomLeavesTheHotPath) {
  constexpr std::size_t kBlocks = 16'000;
  Rig rig({kLikeTheHost}, kBlocks * 16 * kKiB);
  std::vector<Block> blocks(kBlocks);
  for (Block& block : blocks) {
    block = rig.allocate(16 * kKiB);
  }
  for (std::size_t index = 0; index < kBlocks; index += 2) {
    rig.pool.deallocate(blocks[index]);
  }
  const std::uint64_t commits = rig.backend.commits;
  for (std::size_t block = 0; block < kBlocks / 4; ++block) {
    rig.allocate(24 * kKiB);
  }
  EXPECT_LT(rig.backend.commits - commits, kBlocks / 4 / 5);
}

/// As in training: each layer keeps blocks until the way back, and needs others for a moment.
void run_step(Rig& rig, unsigned seed) {
  std::mt19937 random(seed);
  std::array<Bytes, 4> sizes_in_a_layer{};
  for (Bytes& size : sizes_in_a_layer) {
    size = (1 + random() % 48) * 500 * kKiB;
  }
  const auto allocate = [&](std::size_t turn) {
    return rig.allocate(sizes_in_a_layer[turn % sizes_in_a_layer.size()]);
  };
  std::vector<Block> kept;
  while (kept.size() < 24) {
    const Block scratch = allocate(kept.size() + 1);
    kept.push_back(allocate(kept.size()));
    rig.pool.deallocate(scratch);
  }
  Block gradient = allocate(kept.size());
  for (; !kept.empty(); kept.pop_back()) {
    rig.pool.deallocate(std::exchange(gradient, allocate(kept.size() - 1)));
    rig.pool.deallocate(kept.back());
  }
  rig.pool.deallocate(gradient);
}

TEST(PoolCore, RepeatedStepsSoonMakeNoCallUnderATightBudget) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    Rig unlimited;
    run_step(unlimited, seed);
    const Bytes peak = unlimited.pool.statistics().live_peak_bytes;

    Rig rig({kLikeTheHost}, peak + peak / 20 + 16 * kMiB);
    for (int step = 0; step < 5; ++step) {
      run_step(rig, seed);
    }
    const std::uint64_t calls = rig.backend.calls;
    for (int step = 0; step < 5; ++step) {
      run_step(rig, seed);
    }
    EXPECT_EQ(rig.backend.calls, calls) << "seed " << seed;
  }
}

TEST(PoolCore, AGenerousBudgetBuysATenthOfSlackAndNoMore) {
  Rig rig({kLikeTheHost}, 64 * kGiB);
  for (Bytes size = 64 * kMiB; size <= 640 * kMiB; size += 8 * kMiB) {
    const Block block = rig.allocate(size);
    rig.allocate(2 * kMiB);
    rig.pool.deallocate(block);
  }
  const Statistics figures = rig.pool.statistics();
  EXPECT_LE(figures.resident_peak_bytes, figures.live_peak_bytes * 11 / 10 + 18 * kMiB);
}

TEST(PoolCore, OnTheHostEachStreamHasItsOwnArenasAndAllShareTheBudget) {
  std::array<char, 100> handles{};
  Rig rig({kLikeTheHost}, 32 * kMiB);
  const auto arena_on = [&](char& handle) {
    const Block block = rig.pool.allocate({24 * kMiB}, {&handle}).value();
    EXPECT_EQ(rig.pool.deallocate(BlockAccess::address(block)), FreeOutcome::freed);
    return BlockAccess::arena(block);
  };
  const std::uint64_t first = arena_on(handles[0]);
  EXPECT_NE(arena_on(handles[1]), first);
  EXPECT_EQ(arena_on(handles[0]), first);

  // Past the most that get their own, they share the default stream's.
  std::for_each(handles.begin(), handles.end(), arena_on);
  const std::uint64_t last = arena_on(handles.back());
  EXPECT_EQ(last, BlockAccess::arena(rig.allocate(24 * kMiB)));
}

TEST(PoolCore, ARefusalCarriesTheFiguresAndChangesNothing) {
  Rig rig({kLikeTheHost}, 64 * kMiB);
  rig.fragment();
  const std::uint64_t calls = rig.backend.calls;
  const Refusal refusal = rig.pool.allocate({33 * kMiB}).error();

  EXPECT_EQ(refusal.requested, 33 * kMiB);
  EXPECT_EQ(refusal.shortage.kind, Shortage::Kind::budget);
  EXPECT_EQ(refusal.shortage.budget_needed, 65 * kMiB);
  EXPECT_EQ(refusal.statistics.live_bytes, 32 * kMiB);
  EXPECT_EQ(refusal.statistics.refusals, 1U);
  EXPECT_EQ(rig.backend.calls, calls);
}

TEST(PoolCore, ARefusalNamesTheLimitThatBoundIt) {
  Rig rig;
  const auto bound_by = [&](Limit limit) {
    rig.pool.set_limit(limit);
    const Limit found = rig.pool.allocate({kGiB}).error().limit;
    return std::pair(found.bytes / kMiB, found.source);
  };
  EXPECT_EQ(bound_by({50 * kMiB, LimitSource::device}), std::pair(Bytes{50}, LimitSource::device));
  EXPECT_EQ(bound_by({40 * kMiB, LimitSource::room}), std::pair(Bytes{40}, LimitSource::room));
  EXPECT_EQ(bound_by({70 * kMiB, LimitSource::scope}), std::pair(Bytes{40}, LimitSource::room));
  // A chosen budget displaces the fallbacks, though they are lower.
  EXPECT_EQ(bound_by({80 * kMiB, LimitSource::run}), std::pair(Bytes{70}, LimitSource::scope));
  EXPECT_EQ(bound_by({kUnlimited, LimitSource::scope}), std::pair(Bytes{80}, LimitSource::run));
}

TEST(PoolCore, ARefusalNamesWhatRanOut) {
  const auto kind_for = [](const SimulatedDevice& device, Bytes budget, Bytes size) {
    return Rig(device, budget).pool.allocate({size}).error().shortage.kind;
  };
  EXPECT_EQ(kind_for({.capacity = kGiB}, kUnlimited, 2 * kGiB), Shortage::Kind::device);
  EXPECT_EQ(kind_for({.address_space = kGiB}, kUnlimited, 2 * kGiB), Shortage::Kind::address_space);
  EXPECT_EQ(kind_for({}, kUnlimited, kMaxSize), Shortage::Kind::address_space);
  EXPECT_EQ(kind_for({}, kGiB, kMaxSize), Shortage::Kind::budget);
}

TEST(PoolCore, UnderAnAddressLimitItHoldsLittleThatItDoesNotUse) {
  Rig rig({.capabilities = kLikeTheHost, .address_space = 80 * kMiB});
  rig.fragment();
  rig.allocate(44 * kMiB);
  EXPECT_LE(rig.backend.reserved.size(), 78 * kMiB);
}

TEST(PoolCore, AReclaimerRunsUnlockedUntilTheRequestFits) {
  std::vector<Block> cache;
  Rig rig({kLikeTheHost}, 16 * kMiB);
  rig.hooks.on_reclaim = [&](Bytes size) {
    EXPECT_EQ(size, 8 * kMiB);
    rig.pool.deallocate(cache.back());
    cache.pop_back();
    return true;
  };
  while (cache.size() < 4) {
    cache.push_back(rig.allocate(4 * kMiB));
  }
  rig.allocate(8 * kMiB);
  EXPECT_EQ(cache.size(), 2U);
  EXPECT_EQ(rig.pool.statistics().refusals, 0U);
}

TEST(PoolCore, GrowthIsToldWithNoLockHeldAlsoInAResume) {
  const std::string tag = "cache";
  std::vector<Bytes> told;
  Rig rig;
  rig.hooks.on_grown = [&] { told.push_back(rig.pool.inspect().resident()); };
  ASSERT_TRUE(rig.pool.allocate({8 * kMiB}, {}, {.tag = &tag}).ok());
  rig.pool.pause_steps().freeze(&tag);
  rig.pool.pause_steps().withdraw(&tag, /*may_unmap=*/true);
  ASSERT_TRUE(rig.pool.pause_steps().restore(&tag).ok());
  rig.pool.pause_steps().thaw(&tag);
  EXPECT_THAT(told, ::testing::ElementsAre(8 * kMiB, 8 * kMiB));
}

TEST(PoolCore, AReclaimerThatFreesNothingIsAskedOnce) {
  int calls = 0;
  Rig rig({kLikeTheHost}, kMiB);
  rig.hooks.on_reclaim = [&](Bytes /*size*/) { return ++calls > 0; };
  EXPECT_FALSE(rig.pool.allocate({2 * kMiB}).ok());
  EXPECT_EQ(calls, 1);
}

TEST(PoolCore, AForkDropsIdlePagesAndLaterThoseThatItShared) {
  Rig rig;
  const Block shared = rig.allocate(8 * kMiB);
  rig.pool.deallocate(rig.allocate(16 * kMiB));
  rig.pool.before_fork();
  EXPECT_EQ(rig.backend.committed.size(), 8 * kMiB);
  rig.pool.after_fork();

  rig.pool.deallocate(rig.allocate(4 * kMiB));
  rig.pool.deallocate(shared);
  EXPECT_EQ(rig.backend.committed.size(), 4 * kMiB);
}

TEST(PoolCore, AfterAForkTaggedBlocksAndOtherStreamsDropSharedPagesToo) {
  char handle = 0;
  Rig rig;
  const std::string tag = "cache";
  const std::array shared = {rig.pool.allocate({8 * kMiB}, {&handle}).value(),
                             rig.pool.allocate({8 * kMiB}, {}, {.tag = &tag}).value()};
  rig.pool.before_fork();
  rig.pool.after_fork();
  for (const Block& block : shared) {
    rig.pool.deallocate(block);
  }
  EXPECT_EQ(rig.backend.committed.size(), 0U);
}

TEST(PoolCore, ThreadsKeepTheirContentsAndTheFiguresBalance) {
  HostBackend backend;
  PoolCore pool(backend, {.budget = {48 * kMiB}});
  const auto work = [&](unsigned char mark) {
    std::mt19937 random(mark);
    std::array<Block, 8> blocks;
    const Stream stream{mark % 2 == 0 ? &blocks : nullptr};
    for (int step = 0; step < 3000; ++step) {
      Block& block = blocks.at(random() % blocks.size());
      if (block.size() != 0) {
        const auto* bytes = static_cast<const unsigned char*>(block.data());
        ASSERT_EQ(bytes[0] + bytes[block.size() - 1], 2 * mark);
        ASSERT_EQ(pool.deallocate(std::exchange(block, {})), FreeOutcome::freed);
      } else if (auto fresh = pool.allocate({1 + random() % (kKiB << random() % 14)}, stream)) {
        block = *fresh;
        static_cast<unsigned char*>(block.data())[0] = mark;
        static_cast<unsigned char*>(block.data())[block.size() - 1] = mark;
      }
      if (step % 500 == 0) {
        pool.idle().trim();
      }
    }
    for (const Block& block : blocks) {
      pool.deallocate(block);
    }
  };
  {
    const std::array threads = {std::jthread(work, 1), std::jthread(work, 2), std::jthread(work, 3),
                                std::jthread(work, 4)};
  }
  EXPECT_THAT(pool.inspect().check_invariants(), Succeeds());
  EXPECT_EQ(pool.statistics().live_bytes, 0U);
  EXPECT_GT(pool.statistics().allocations, 5000U);
}

}  // namespace
}  // namespace ullage::detail
