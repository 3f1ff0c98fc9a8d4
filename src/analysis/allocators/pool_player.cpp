#include "analysis/allocators/pool_player.hpp"

#include "analysis/allocators/counted_gpu.hpp"
#include "analysis/allocators/idle_queues.hpp"
#include "backend/simulated/simulated_backend.hpp"
#include "pool/pool_core.hpp"

namespace ullage::detail::analysis {
namespace {

std::unique_ptr<Backend> backend_for(std::string_view device_name, Bytes budget) {
  if (!device_name.starts_with("host")) {
    return make_counted_gpu(budget, /*is_cuda=*/!device_name.starts_with("hip"));
  }
  return std::make_unique<SimulatedBackend>(
      SimulatedDevice{.capabilities = {.alignment = 64,
                                       .small_page = kHostPage,
                                       .large_page = 2 * kMiB,
                                       .recycling_is_cheap = true}});
}

class PoolPlayer final : public Player {
 public:
  PoolPlayer(const Script& script, std::string_view device_name, Bytes budget)
      : is_host_(device_name.starts_with("host")),
        backend_(backend_for(device_name, budget)),
        pool_(*backend_, {.budget = {budget}, .streams = is_host_ ? nullptr : &streams_}),
        blocks_(script.block_count) {
    if (!is_host_) {
      // As the pool does under PyTorch.
      pool_.work().assume_unrecorded_uses();
    }
    for (std::size_t stream = 0; stream < script.stream_count; ++stream) {
      holds_.push_back(streams_.create().value());
    }
  }

  bool allocate(const Step& step) override {
    const Result<Block, Refusal> block = pool_.allocate({step.size}, stream_of(step));
    if (block) {
      blocks_[step.block] = *block;
    } else if (block.error().shortage.kind != Shortage::Kind::budget) {
      // No budget would help, so a search for one must not go on.
      throw Error(ErrorCode::out_of_memory, "the replay itself ran out of memory or addresses");
    }
    return block.ok();
  }

  void deallocate(const Step& step) override {
    pool_.deallocate(blocks_[step.block], stream_of(step));
  }

  void flush() override { pool_.idle().trim(); }

  Figures figures() override {
    const Statistics statistics = pool_.statistics();
    // On a GPU, each call that the pool makes is several of the driver's.
    const bool is_counted = !is_host_ && calls_before_;
    return {statistics.resident_bytes, statistics.resident_peak_bytes,
            is_counted ? *counted_gpu_calls() - *calls_before_ : statistics.driver_calls};
  }

 private:
  [[nodiscard]] Stream stream_of(const Step& step) const noexcept {
    return holds_[step.stream]->timeline().stream();
  }

  const bool is_host_;
  const std::optional<std::uint64_t> calls_before_ = counted_gpu_calls();
  IdleQueues queues_;
  DeviceStreams streams_{queues_};
  std::vector<std::unique_ptr<StreamHold>> holds_;
  std::unique_ptr<Backend> backend_;
  PoolCore pool_;
  std::vector<Block> blocks_;
};

}  // namespace

std::unique_ptr<Player> make_pool_player(const Script& script, std::string_view device_name,
                                         Bytes budget) {
  return std::make_unique<PoolPlayer>(script, device_name, budget);
}

}  // namespace ullage::detail::analysis
