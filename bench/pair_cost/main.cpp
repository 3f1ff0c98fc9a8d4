// Times allocate-and-free pairs. The arguments are traces from `ullage run --record`.

#include <cstdio>
#include <exception>
#include <filesystem>
#include <memory>

#include <benchmark/benchmark.h>

#include "contenders.hpp"
#include "script.hpp"

namespace ullage::bench {
namespace {

template <typename Contender>
void time_script(benchmark::State& state, const Script& script) {
  Contender contender;
  std::vector<typename Contender::Handle> slots(script.slots);
  const auto play = [&](const std::vector<Step>& steps) {
    for (const Step& step : steps) {
      if (step.size == 0) {
        contender.free(slots[step.slot]);
      } else {
        slots[step.slot] = contender.allocate(step.size);
      }
    }
  };

  play(script.setup);
  for (int warm_up = 0; warm_up < 3; ++warm_up) {
    play(script.loop);
  }
  while (state.KeepRunning()) {
    play(script.loop);
  }
  state.SetItemsProcessed(state.iterations() * static_cast<std::int64_t>(script.loop.size() / 2));
}

template <typename Contender>
void add_contender(const std::string& name, const std::shared_ptr<const Script>& script) {
  const auto run = [script](benchmark::State& state) { time_script<Contender>(state, *script); };
  benchmark::RegisterBenchmark(name.c_str(), run)->MinTime(0.02)->UseRealTime();
}

void add_scenario(const std::string& name, Script steps) {
  const auto script = std::make_shared<const Script>(std::move(steps));
  add_contender<UllageByBlock>(name + "/ullage", script);
  add_contender<UllageByAddress>(name + "/ullage_by_address", script);
  add_contender<UllageWithRoom>(name + "/ullage_with_room", script);
  add_contender<VmaVirtual>(name + "/vma", script);
}

void add_scenarios(const std::vector<std::string>& traces) {
  for (const std::string& trace : traces) {
    add_scenario("replay of " + std::filesystem::path(trace).stem().string(), replay_of({trace}));
  }
  for (const std::size_t live : {1'000U, 100'000U}) {
    const std::string among = " among " + std::to_string(live) + " live";
    add_scenario("replays" + among, among_live_blocks(replay_of(traces), live));
    add_scenario("random frees" + among, random_frees(live));
  }
  for (const std::uint64_t mebibytes : {2U, 1024U}) {
    add_scenario("one block of " + std::to_string(mebibytes) + " MiB", one_block(mebibytes << 20));
  }
}

}  // namespace
}  // namespace ullage::bench

int main(int argc, char** argv) {
  try {
    benchmark::Initialize(&argc, argv);
    ullage::bench::add_scenarios({argv + 1, argv + argc});
    benchmark::RunSpecifiedBenchmarks();
    benchmark::Shutdown();
    return 0;
  } catch (const std::exception& error) {
    static_cast<void>(std::fprintf(stderr, "%s\n", error.what()));
    return 1;
  }
}
