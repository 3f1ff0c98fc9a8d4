#include <thread>

#include "backend/cuda/fixture.hpp"

namespace ullage::testing {
namespace {

class GraphsOnCuda : public OnCuda {
 protected:
  void TearDown() override {
    for (CUgraphExec graph : graphs_) {
      cuGraphExecDestroy(graph);
    }
    OnCuda::TearDown();
  }

  /// Captures `work` in the strictest mode. The result is null if the capture was broken.
  CUgraphExec capture(Stream stream, const std::function<void()>& work) {
    EXPECT_EQ(cuStreamBeginCapture(native(stream), CU_STREAM_CAPTURE_MODE_GLOBAL), CUDA_SUCCESS);
    work();
    CUgraph graph = nullptr;
    CUgraphExec runnable = nullptr;
    EXPECT_EQ(cuStreamEndCapture(native(stream), &graph), CUDA_SUCCESS);
    if (graph != nullptr) {
      cuGraphInstantiateWithFlags(&runnable, graph, 0);
      cuGraphDestroy(graph);
      graphs_.push_back(runnable);
    }
    return runnable;
  }

  CUgraphExec capture(const GraphMemory& memory, Stream stream, const std::function<void()>& work) {
    EXPECT_THAT(memory.begin_capture(stream), Succeeds());
    CUgraphExec graph = capture(stream, work);
    memory.end_capture();
    return graph;
  }

 private:
  std::vector<CUgraphExec> graphs_;
};

TEST_F(GraphsOnCuda, AGraphKeepsItsMemoryUntilItIsReleased) {
  use();
  for (const bool pages : {true, false}) {
    const Pool pool = make_pool(64 * kMiB, pages);
    const AnyStream stream = raw_stream();
    use_briefly(pool, 50 * kMiB, *stream);
    std::optional memory = gpu().create_graph_memory().value();
    CUgraphExec graph = capture(*memory, *stream, [&] {
      EXPECT_EQ(use_briefly(pool, 40 * kMiB, *stream), use_briefly(pool, 40 * kMiB, *stream));
    });

    EXPECT_EQ(pool.trim(), 0U);
    EXPECT_THAT(pool.allocate(40 * kMiB, *stream),
                FailsWith(ErrorCode::out_of_memory, "40.0 MiB is kept for graphs"));
    ASSERT_CUDA(cuGraphLaunch(graph, native(*raw_stream())));
    use_briefly(pool, 20 * kMiB, *stream);

    memory.reset();
    use_briefly(pool, 64 * kMiB, *stream);
  }
}

TEST_F(GraphsOnCuda, GraphsThatShareMemoryReuseIt) {
  use();
  const Pool pool = make_pool();
  const AnyStream stream = raw_stream();
  const GraphMemory memory = gpu().create_graph_memory().value();
  for (int count = 0; count < 3; ++count) {
    CUgraphExec graph = capture(memory, *stream, [&] { use_briefly(pool, 40 * kMiB, *stream); });
    ASSERT_CUDA(cuGraphLaunch(graph, native(*stream)));
  }
  EXPECT_EQ(pool.statistics().resident_peak_bytes, 40 * kMiB);
}

TEST_F(GraphsOnCuda, AnOutputLivesOnAndEarlierBlocksFreedInCaptureAreKept) {
  use();
  const Pool pool = make_pool();
  const Pool pinned = Pool::create({.device = "cuda:0", .kind = MemoryKind::pinned}).value();
  const HeldStream stream = gpu().create_stream().value();
  const Block input = pool.allocate(4 * kMiB, stream).value();
  const Block host = pinned.allocate(4 * kMiB).value();
  ASSERT_THAT(pinned.fill(host, std::byte{7}), Succeeds());

  const GraphMemory memory = gpu().create_graph_memory().value();
  Block output;
  CUgraphExec graph = capture(memory, stream, [&] {
    output = pool.allocate(4 * kMiB, stream).value();
    EXPECT_THAT(pool.copy_from(pinned, host, input, stream), Succeeds());
    EXPECT_THAT(pool.copy(input, output, stream), Succeeds());
    EXPECT_THAT(pool.deallocate(input, stream), Succeeds());
    EXPECT_THAT(pinned.deallocate(host, stream), Succeeds());
  });
  EXPECT_EQ(pool.trim() + pinned.trim(), 0U);
  ASSERT_CUDA(cuGraphLaunch(graph, native(stream)));
  EXPECT_TRUE(holds(pool, output, 7, stream));
}

TEST_F(GraphsOnCuda, AForkedStreamJoinsTheCapture) {
  use();
  const Pool pool = make_pool();
  const HeldStream main = gpu().create_stream().value();
  const HeldStream side = gpu().create_stream().value();
  const GraphMemory memory = gpu().create_graph_memory().value();
  ASSERT_THAT(memory.begin_capture(side), Succeeds());
  CUgraphExec graph = capture(memory, main, [&] {
    EXPECT_THAT(gpu().wait(side, gpu().record(main).value()), Succeeds());
    EXPECT_NE(use_briefly(pool, 8 * kMiB, main), use_briefly(pool, 8 * kMiB, side));
    EXPECT_THAT(gpu().wait(main, gpu().record(side).value()), Succeeds());
  });
  EXPECT_EQ(pool.trim(), 0U);
  ASSERT_CUDA(cuGraphLaunch(graph, native(main)));
}

TEST_F(GraphsOnCuda, NothingThatAnotherThreadDoesBreaksACapture) {
  use();
  const Pool pool = make_pool();
  std::optional doomed = make_pool();
  ASSERT_THAT(doomed->allocate(kMiB), Succeeds());
  const AnyStream blocking = raw_stream(0);
  const auto meddle = [&] {
    use();
    const AnyStream own = raw_stream();
    use_briefly(pool, 30 * kMiB, *own);
    EXPECT_THAT(pool.deallocate(pool.allocate(kMiB, *own).value()), Succeeds());
    EXPECT_THAT(pool.allocate(40 * kMiB, *raw_stream()),
                FailsWith(ErrorCode::out_of_memory, "cannot move during a graph's capture"));
    EXPECT_EQ(pool.trim(), 0U);
    EXPECT_THAT(gpu().memory(), Succeeds());
    doomed.reset();
  };
  const GraphMemory memory = gpu().create_graph_memory().value();
  capture(memory, *blocking, [&] {
    use_briefly(pool, 8 * kMiB, *blocking);
    std::jthread(meddle).join();
    EXPECT_THAT(gpu().synchronize(*blocking), FailsWith(ErrorCode::invalid_argument, "capture"));
  });
  pool.trim();
  EXPECT_EQ(cuda_double::bytes_in_use(0), 8 * kMiB);
}

TEST_F(GraphsOnCuda, ACaptureThatWasNotAnnouncedIsRefusedAndNotBroken) {
  use();
  const Pool pool = make_pool();
  const AnyStream blocking = raw_stream(0);
  const AnyStream other = raw_stream();
  const GraphMemory memory = gpu().create_graph_memory().value();
  const Block block = pool.allocate(100, *blocking).value();
  use_briefly(pool, 40 * kMiB, {});
  capture(*blocking, [&] {
    const auto refused = FailsWith(ErrorCode::invalid_argument, "begin_capture");
    EXPECT_THAT(pool.allocate(100, *blocking), refused);
    EXPECT_THAT(pool.deallocate(block, *blocking), refused);
    EXPECT_THAT(memory.begin_capture(*blocking), refused);
    // The default stream cannot be asked about its work just now.
    EXPECT_FALSE(pool.allocate(40 * kMiB, *other).ok());
  });
  use_briefly(pool, 40 * kMiB, *other);
}

TEST_F(GraphsOnCuda, APoolOutlastsItsHandlesWhileAGraphNeedsIt) {
  use();
  const HeldStream stream = gpu().create_stream().value();
  std::optional memory = gpu().create_graph_memory().value();
  std::optional pool = make_pool();
  CUgraphExec graph = capture(*memory, stream, [&] { use_briefly(*pool, 8 * kMiB, stream); });
  pool.reset();
  ASSERT_CUDA(cuGraphLaunch(graph, native(stream)));
  memory.reset();
  EXPECT_EQ(cuda_double::bytes_in_use(0), 0U);
}

TEST_F(GraphsOnCuda, APoolMayGoJustAsAnotherThreadBeginsACapture) {
  use();
  const HeldStream captured = gpu().create_stream().value();
  const HeldStream busy = gpu().create_stream().value();
  const GraphMemory memory = gpu().create_graph_memory().value();
  const std::jthread capturer([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      EXPECT_THAT(memory.begin_capture(captured), Succeeds());
      memory.end_capture();
    }
  });
  for (int count = 0; count < 1000; ++count) {
    const Pool pool = make_pool();
    launch(pool.allocate(kMiB, busy).value(), busy);
  }
}

TEST_F(GraphsOnCuda, WhatCannotBeCapturedIsRefusedAndOtherCopiesGoOn) {
  use();
  const Pool pool = make_pool();
  const HeldStream stream = gpu().create_stream().value();
  const HeldStream bystander = gpu().create_stream().value();
  const Block block = pool.allocate(9 * kMiB).value();
  const std::vector<std::byte> bytes = varied_bytes(block.size());
  const std::array others = {Pool::create().value(), Pool::create({.device = "cuda:1"}).value()};
  capture(gpu().create_graph_memory().value(), stream, [&] {
    const auto refused = FailsWith(ErrorCode::invalid_argument, "graph");
    const Event event = gpu().record(stream).value();
    EXPECT_THAT(event.wait(), refused);
    EXPECT_THAT(event.is_done(), refused);
    EXPECT_THAT(others[0].device().wait({}, event), refused);
    for (const Pool& other : others) {
      EXPECT_THAT(pool.copy_from(other, other.allocate(8).value(), block, stream), refused);
    }
    EXPECT_THAT(pool.upload(bytes, block, bystander), Succeeds());
    EXPECT_EQ(cuda_double::pinned_bytes(), 0U);
  });
}

TEST_F(GraphsOnCuda, MisuseIsNamed) {
  const HeldStream stream = gpu().create_stream().value();
  const GraphMemory memory = gpu().create_graph_memory().value();
  EXPECT_THAT(memory.begin_capture({}), FailsWith(ErrorCode::invalid_argument, "default stream"));
  ASSERT_THAT(memory.begin_capture(stream), Succeeds());
  EXPECT_THAT(memory.begin_capture(stream), FailsWith(ErrorCode::invalid_argument, "already"));
  EXPECT_THAT(Device::open("host")->create_graph_memory(),
              FailsWith(ErrorCode::unavailable, "no graphs"));
}

}  // namespace
}  // namespace ullage::testing
