// Times the pool against RMM's pool resource, on the doubles. The argument is a script file.
//
// The hot path of RMM is in its headers, so it calls the runtime's double. But librmm carries a
// copy of the real runtime, which no double can serve, so nothing here may reach that.

#include <cuda_runtime_api.h>

#include <exception>
#include <iostream>
#include <rmm/mr/pool_memory_resource.hpp>

#include <ullage/ullage.hpp>

#include "../devices/race.hpp"
#include "pool_player.hpp"
#include "rmm_calls.hpp"
#include "trials.hpp"

namespace ullage::bench {
namespace {

constexpr std::size_t kAlignment = rmm::CUDA_ALLOCATION_ALIGNMENT;

/// In place of librmm's own upstream.
struct Upstream {
  static void* allocate_sync(std::size_t bytes, std::size_t /*alignment*/) {
    void* address = nullptr;
    must(cudaMalloc(&address, bytes));
    return address;
  }
  static void deallocate_sync(void* address, std::size_t /*bytes*/,
                              std::size_t /*alignment*/) noexcept {
    cudaFree(address);
  }
  static void* allocate(cuda::stream_ref /*stream*/, std::size_t bytes, std::size_t alignment) {
    return allocate_sync(bytes, alignment);
  }
  static void deallocate(cuda::stream_ref /*stream*/, void* address, std::size_t bytes,
                         std::size_t alignment) noexcept {
    deallocate_sync(address, bytes, alignment);
  }

  friend constexpr void get_property(const Upstream& /*resource*/,
                                     cuda::mr::device_accessible /*property*/) noexcept {}
  friend bool operator==(const Upstream&, const Upstream&) = default;
};

class RmmPlayer {
 public:
  RmmPlayer(std::size_t room, bool skips_calls)
      : resource_(*new rmm::mr::pool_memory_resource(Upstream{}, 0, room)),
        skips_calls_(skips_calls) {
    // An initial size would have librmm ask its own runtime for an event, so the room is taken
    // here.
    skips_rmm_calls = skips_calls_;
    const cuda::stream_ref stream{cudaStreamLegacy};
    resource_.deallocate(stream, resource_.allocate(stream, room, kAlignment), room, kAlignment);
  }

  void play(const ScriptFile& script, std::span<const Stream> streams) {
    skips_rmm_calls = skips_calls_;
    slots_.resize(script.slots);
    for (const StreamStep& step : script.steps) {
      const cuda::stream_ref stream{static_cast<cudaStream_t>(streams[step.stream].handle)};
      Slot& slot = slots_[step.slot];
      if (step.size == 0) {
        resource_.deallocate(stream, slot.address, slot.size, kAlignment);
      } else {
        slot = {resource_.allocate(stream, step.size, kAlignment), step.size};
      }
    }
  }

 private:
  struct Slot {
    void* address = nullptr;
    std::size_t size = 0;
  };

  rmm::mr::pool_memory_resource& resource_;  ///< Never destroyed, since librmm would do that.
  bool skips_calls_;
  std::vector<Slot> slots_;
};

nlohmann::ordered_json race_on(const ScriptFile& script) {
  const Pool pool = Pool::create({.device = "cuda:0"}).value();
  const Streams streams(pool.device(), script.streams());

  const ScriptFile room = room_for(script);
  PoolPlayer ours(pool);
  ours.play(room, streams);
  const std::size_t room_bytes = rmm::align_up(room.live_peak, kAlignment);
  RmmPlayer theirs(room_bytes, false);
  RmmPlayer theirs_without_calls(room_bytes, true);
  const std::vector<Contender> players = {
      {"ullage", [&] { ours.play(script, streams); }},
      {"rmm", [&] { theirs.play(script, streams); }},
      {"rmm_without_calls", [&] { theirs_without_calls.play(script, streams); }},
  };
  return run_trials(players, script.pairs(), rmm_runtime_calls);
}

nlohmann::ordered_json cost_of_calls() {
  skips_rmm_calls = false;
  cudaEvent_t event = nullptr;
  must(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  unsigned long long id = 0;
  nlohmann::ordered_json costs;
  costs["cudaStreamGetId"] = call_nanoseconds([&] { must(cudaStreamGetId(nullptr, &id)); });
  costs["cudaEventRecord"] = call_nanoseconds([&] { must(cudaEventRecord(event, nullptr)); });
  must(cudaEventDestroy(event));
  return costs;
}

}  // namespace
}  // namespace ullage::bench

// This takes the place of librmm's.
rmm::cuda_device_id rmm::get_current_cuda_device() {
  return cuda_device_id{0};
}

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: ullage_rmm_cost SCRIPT\n";
    return 2;
  }
  try {
    nlohmann::ordered_json results;
    results["call_ns"] = ullage::bench::cost_of_calls();
    results["race"] = ullage::bench::race_on(ullage::bench::read_script(argv[1]));
    std::cout << results << '\n';
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
