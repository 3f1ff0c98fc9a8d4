// Times allocate-and-free pairs. The arguments are traces from `ullage run --record`. It prints the
// nanoseconds for a pair by scenario, then by contender, and then by round.

#include <exception>
#include <filesystem>
#include <iostream>
#include <memory>
#include <stdexcept>

#include <nlohmann/json.hpp>

#include "../turns.hpp"
#include "contenders.hpp"
#include "script.hpp"

namespace ullage::bench {
namespace {

constexpr std::size_t kWarmUps = 3;
constexpr std::size_t kRounds = 45;
constexpr std::size_t kPairsInTurn = 50'000;

template <typename Allocator>
class ScriptPlayer {
 public:
  explicit ScriptPlayer(const Script& script) : slots_(script.slots) {}

  void play(const std::vector<Step>& steps, std::size_t times) {
    for (std::size_t time = 0; time < times; ++time) {
      for (const Step& step : steps) {
        if (step.size == 0) {
          allocator_.free(slots_[step.slot]);
        } else {
          slots_[step.slot] = allocator_.allocate(step.size);
        }
      }
    }
  }

 private:
  Allocator allocator_;
  std::vector<typename Allocator::Handle> slots_;
};

template <typename Allocator>
Contender warm_contender(const std::string& name, const Script& script, std::size_t loops) {
  const auto player = std::make_shared<ScriptPlayer<Allocator>>(script);
  player->play(script.setup, 1);
  player->play(script.loop, kWarmUps);
  return {name, [player, &script, loops] { player->play(script.loop, loops); }};
}

nlohmann::ordered_json time_script(const Script& script) {
  const std::size_t pairs = script.loop.size() / 2;
  if (pairs == 0) {
    throw std::runtime_error("a trace has no allocations");
  }
  const std::size_t loops = kPairsInTurn / pairs + 1;
  const std::vector<Contender> contenders = {
      warm_contender<UllageByBlock>("ullage", script, loops),
      warm_contender<UllageByAddress>("ullage_by_address", script, loops),
      warm_contender<UllageWithRoom>("ullage_with_room", script, loops),
      warm_contender<VmaVirtual>("vma", script, loops),
  };
  const std::vector<std::vector<double>> seconds = take_turns(contenders, kRounds);
  nlohmann::ordered_json costs;
  for (std::size_t index = 0; index < contenders.size(); ++index) {
    for (const double turn : seconds[index]) {
      costs[contenders[index].name].push_back(1e9 * turn / static_cast<double>(loops * pairs));
    }
  }
  return costs;
}

nlohmann::ordered_json time_scenarios(const std::vector<std::string>& traces) {
  nlohmann::ordered_json costs;
  for (const std::string& trace : traces) {
    const std::string name = std::filesystem::path(trace).stem().string();
    costs["replay of " + name] = time_script(replay_of({trace}));
  }
  for (const std::size_t live : {1'000U, 100'000U}) {
    const std::string among = " among " + std::to_string(live) + " live";
    costs["replays" + among] = time_script(among_live_blocks(replay_of(traces), live));
    costs["random frees" + among] = time_script(random_frees(live));
  }
  for (const std::uint64_t mebibytes : {2U, 1024U}) {
    const std::string name = "one block of " + std::to_string(mebibytes) + " MiB";
    costs[name] = time_script(one_block(mebibytes << 20));
  }
  return costs;
}

}  // namespace
}  // namespace ullage::bench

int main(int argc, char** argv) {
  try {
    std::cout << ullage::bench::time_scenarios({argv + 1, argv + argc}) << '\n';
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
