// Plays a script file LOOPS times, within FACTOR times its live peak plus 16 MiB, and counts the
// driver's calls before and after its first WARM operations.

#include <exception>
#include <iostream>

#include <nlohmann/json.hpp>

#include "doubles/cuda/control.hpp"
#include "pool_player.hpp"

namespace ullage::bench {
namespace {

nlohmann::ordered_json count_calls(const std::string& device, const ScriptFile& script,
                                   std::size_t loops, std::size_t warm, double factor) {
  const std::uint64_t budget =
      static_cast<std::uint64_t>(static_cast<double>(script.live_peak) * factor) + (16 << 20);
  const Pool pool = Pool::create({.device = device, .budget_bytes = budget}).value();
  const Streams streams(pool.device(), script.streams());
  // The double counts every call, and not only those that change pages.
  const auto calls = [&] {
    return device == "host" ? pool.statistics().driver_calls : testing::cuda_double::calls();
  };

  PoolPlayer player(pool);
  const auto play = [&](std::size_t begin, std::size_t end) {
    const std::uint64_t before = calls();
    for (std::size_t index = begin; index < end; ++index) {
      player.play(script.steps[index % script.steps.size()], streams);
    }
    return calls() - before;
  };
  nlohmann::ordered_json counts = {{"budget", budget}};
  counts["early_calls"] = play(0, warm);
  const std::uint64_t early_allocations = pool.statistics().allocations;
  counts["late_calls"] = play(warm, loops * script.steps.size());
  counts["late_allocations"] = pool.statistics().allocations - early_allocations;
  return counts;
}

}  // namespace
}  // namespace ullage::bench

int main(int argc, char** argv) {
  if (argc != 6) {
    std::cerr << "usage: ullage_settling DEVICE SCRIPT LOOPS WARM FACTOR\n";
    return 2;
  }
  try {
    const ullage::bench::ScriptFile script = ullage::bench::read_script(argv[2]);
    std::cout << ullage::bench::count_calls(argv[1], script, std::stoul(argv[3]),
                                            std::stoul(argv[4]), std::stod(argv[5]))
              << '\n';
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
