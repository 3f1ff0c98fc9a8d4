#include <random>

#include "backend/conformance/fixture.hpp"

namespace ullage::testing {
namespace {

TEST_P(Conformance, ThePoolIsOfTheKindThatWasAskedFor) {
  EXPECT_EQ(pool.has_virtual_memory(), GetParam().virtual_memory);
  EXPECT_TRUE(pool.device() == device);
  EXPECT_EQ(pool.statistics().driver_calls, 0U);
}

TEST_P(Conformance, BlocksOfAnySizeKeepTheirOwnContents) {
  std::vector<Block> blocks;
  for (const std::size_t size :
       std::vector<std::size_t>{1, 255, 257, 5000, kMiB, kMiB + 1, 9 * kMiB + 7, 3}) {
    blocks.push_back(allocate_and_write(size, static_cast<int>(blocks.size()), stream));
  }
  for (std::size_t index = 0; index < blocks.size(); ++index) {
    EXPECT_TRUE(holds(pool, blocks[index], static_cast<int>(index), stream)) << index;
  }
}

TEST_P(Conformance, AddressesAreAlignedWhereThereAreAny) {
  const std::size_t own = device.info().name == "host" ? 64 : 256;
  for (const std::size_t alignment : std::vector<std::size_t>{0, 0, 4096, 4 * kMiB}) {
    const Block block = pool.allocate(100, stream, alignment).value();
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(block.data()) % std::max(own, alignment), 0U);
    EXPECT_NE(pool.native_handle(block).value(), nullptr);
  }
}

TEST_P(Conformance, BadFreesAreNamedAndChangeNothing) {
  const Block block = allocate_and_write(1000, 7, stream);
  const Block freed = pool.allocate(1000, stream).value();
  ASSERT_THAT(pool.deallocate(freed, other), Succeeds());
  EXPECT_THAT(pool.deallocate(freed, stream), FailsWith(ErrorCode::invalid_free, "double free"));
  EXPECT_THAT(pool.record_stream(freed, other), FailsWith(ErrorCode::invalid_argument, "freed"));
  EXPECT_THAT(make_pool().deallocate(block), FailsWith(ErrorCode::foreign_block, "foreign"));
  EXPECT_TRUE(holds(pool, block, 7, stream));
}

TEST_P(Conformance, RunningOutSaysWhyAndLeavesThePoolUsable) {
  const Block kept = allocate_and_write(40 * kMiB, 1, stream);
  EXPECT_THAT(pool.allocate(30 * kMiB, stream),
              FailsWith(ErrorCode::out_of_memory, "a budget of 64.0 MiB, while 40.0 MiB is live"));
  EXPECT_TRUE(holds(pool, kept, 1, stream));
  ASSERT_THAT(pool.deallocate(kept, stream), Succeeds());
  EXPECT_TRUE(holds(pool, allocate_and_write(64 * kMiB, 2, stream), 2, stream));
  EXPECT_EQ(pool.statistics().resident_peak_bytes, 64 * kMiB);
}

TEST_P(Conformance, TrimGivesBackAllThatIsFreeAndNoMore) {
  const Block kept = allocate_and_write(2 * kMiB, 1, stream);
  ASSERT_THAT(pool.deallocate(allocate_and_write(20 * kMiB, 2, stream), stream), Succeeds());
  ASSERT_THAT(pool.deallocate(allocate_and_write(100, 3, other), other), Succeeds());
  const std::uint64_t resident = pool.statistics().resident_bytes;
  EXPECT_EQ(pool.trim(), resident - 2 * kMiB);
  EXPECT_EQ(pool.statistics().resident_bytes, 2 * kMiB);
  EXPECT_TRUE(holds(pool, kept, 1, stream));
}

TEST_P(Conformance, SmallBlocksDoNotStrandAFreedLargeOne) {
  ASSERT_THAT(pool.deallocate(allocate_and_write(48 * kMiB, 99, stream), stream), Succeeds());
  std::vector<Block> kept;
  while (kept.size() < 12) {
    kept.push_back(allocate_and_write(kMiB, static_cast<int>(kept.size()), stream));
  }
  EXPECT_TRUE(holds(pool, allocate_and_write(48 * kMiB, 50, stream), 50, stream));
  for (std::size_t index = 0; index < kept.size(); ++index) {
    EXPECT_TRUE(holds(pool, kept[index], static_cast<int>(index), stream));
  }
}

TEST_P(Conformance, ScatteredFreeSpaceServesOneBlockExactlyWithVirtualMemory) {
  ASSERT_THAT(pool.deallocate(pool.allocate(64 * kMiB, stream).value(), stream), Succeeds());
  std::vector<Block> blocks;
  while (blocks.size() < 16) {
    blocks.push_back(allocate_and_write(4 * kMiB, static_cast<int>(blocks.size()), stream));
  }
  for (std::size_t index = 0; index < blocks.size(); index += 2) {
    ASSERT_THAT(pool.deallocate(blocks[index], stream), Succeeds());
  }
  if (pool.has_virtual_memory()) {
    EXPECT_TRUE(holds(pool, allocate_and_write(32 * kMiB, 50, stream), 50, stream));
  } else {
    EXPECT_THAT(pool.allocate(32 * kMiB, stream),
                FailsWith(ErrorCode::out_of_memory, "32.0 MiB is stranded in partly used slabs"));
  }
  for (std::size_t index = 1; index < blocks.size(); index += 2) {
    EXPECT_TRUE(holds(pool, blocks[index], static_cast<int>(index), stream));
  }
}

/// Layers of many sizes: forward, backward, and an optimiser that makes its state in step one.
class Training {
 public:
  Training(const Pool& pool, Stream stream) : pool_(pool), stream_(stream) {
    std::mt19937 random(3);
    while (layers_.size() < 24) {
      layers_.push_back({1 + random() % (3 * kMiB), 1 + random() % (7 * kMiB)});
      take(layers_.back().weights);
    }
  }

  void step(bool is_first) {
    std::vector<Block> saved;
    for (const Layer& layer : layers_) {
      const Block scratch = take(2 * layer.output);
      saved.push_back(take(layer.output));
      give(scratch);
    }
    std::vector<Block> gradients;
    while (!saved.empty()) {
      const Layer& layer = layers_[saved.size() - 1];
      const Block scratch = take(layer.output);
      gradients.push_back(take(layer.weights));
      give(scratch);
      give(saved.back());
      saved.pop_back();
    }
    for (const Block& gradient : gradients) {
      if (is_first) {
        take(gradient.size());
      }
      give(take(gradient.size()));
    }
    for (const Block& gradient : gradients) {
      give(gradient);
    }
  }

 private:
  struct Layer {
    std::size_t weights;
    std::size_t output;
  };

  Block take(std::size_t size) { return pool_.allocate(size, stream_).value(); }
  void give(const Block& block) { EXPECT_THAT(pool_.deallocate(block, stream_), Succeeds()); }

  Pool pool_;
  Stream stream_;
  std::vector<Layer> layers_;
};

TEST_P(Conformance, RepeatedTrainingTakesNoMoreMemoryAfterItsThirdStep) {
  const auto train = [this](const Pool& on, int steps) {
    Training training(on, stream);
    std::vector<Statistics> after;
    for (int step = 0; step < steps; ++step) {
      training.step(step == 0);
      after.push_back(on.statistics());
    }
    return after;
  };
  const std::uint64_t live_peak = train(make_pool(std::nullopt), 2).back().live_peak_bytes;
  const std::vector<Statistics> after = train(make_pool(live_peak * 3 / 2), 20);
  EXPECT_EQ(after.back().resident_peak_bytes, after[2].resident_peak_bytes);
  // The host moves pages, which is a call but takes nothing.
  if (device.info().name != "host") {
    EXPECT_EQ(after.back().driver_calls, after[2].driver_calls);
  }
}

TEST_P(Conformance, DeviceMemoryShowsOurBlocksAndAddsUp) {
  allocate_and_write(10 * kMiB, 1, stream);
  ASSERT_THAT(pool.deallocate(allocate_and_write(20 * kMiB, 2, stream), stream), Succeeds());
  ASSERT_THAT(device.synchronize(stream), Succeeds());
  const DeviceMemory memory = device.memory().value();
  EXPECT_EQ(memory.live_bytes, 10 * kMiB);
  EXPECT_EQ(memory.idle_bytes, 20 * kMiB);
  const std::uint64_t known = 30 * kMiB + memory.rest_of_process_bytes.value_or(0) +
                              memory.other_processes_bytes.value_or(0) +
                              memory.free_bytes.value_or(0);
  EXPECT_LE(known, memory.total_bytes);
  EXPECT_TRUE(known == memory.total_bytes || !memory.other_processes_bytes);
}

}  // namespace
}  // namespace ullage::testing
