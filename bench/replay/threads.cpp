// Loops a one-stream script file on one thread and then on two, and prints the ratios of their
// throughputs. Two threads with a pool each show what the machine allows.

#include <chrono>
#include <exception>
#include <future>
#include <iostream>

#include <nlohmann/json.hpp>

#include "pool_player.hpp"

namespace ullage::bench {
namespace {

/// Where a thread plays.
struct Seat {
  Pool pool;
  Stream stream;
};

/// Loops of the script in a second, summed over a thread for each seat.
double throughput(const ScriptFile& script, const std::vector<Seat>& seats) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point end = Clock::now() + std::chrono::milliseconds(50);
  const auto loop = [&](const Seat& seat) {
    PoolPlayer player(seat.pool);
    const Clock::time_point start = Clock::now();
    double loops = 0;
    do {
      player.play(script, {&seat.stream, 1});
      ++loops;
    } while (Clock::now() < end);
    return loops / std::chrono::duration<double>(Clock::now() - start).count();
  };
  std::vector<std::future<double>> rates;
  rates.reserve(seats.size());
  for (const Seat& seat : seats) {
    rates.push_back(std::async(std::launch::async, loop, seat));
  }
  double total = 0;
  for (std::future<double>& rate : rates) {
    total += rate.get();
  }
  return total;
}

nlohmann::ordered_json compare(const std::string& device, const ScriptFile& script) {
  constexpr int kWarmUps = 3;
  constexpr int kRepetitions = 21;
  const auto make_pool = [&] {
    return Pool::create({.device = device, .budget_bytes = 3 * script.live_peak}).value();
  };
  const Pool alone = make_pool();
  const Pool two_lanes = make_pool();
  const Pool shared = make_pool();
  const Streams held(alone.device(), 2);
  const std::span<const Stream> streams = held;
  const std::vector<std::pair<std::string, std::vector<Seat>>> arrangements = {
      {"own_streams", {{two_lanes, streams[0]}, {two_lanes, streams[1]}}},
      {"default_stream", {{shared, {}}, {shared, {}}}},
      {"own_pools", {{make_pool(), streams[0]}, {make_pool(), streams[1]}}}};

  nlohmann::ordered_json ratios;
  for (int repetition = -kWarmUps; repetition < kRepetitions; ++repetition) {
    const double single = throughput(script, {{alone, {}}});
    for (const auto& [name, seats] : arrangements) {
      const double ratio = throughput(script, seats) / single;
      if (repetition >= 0) {
        ratios[name].push_back(ratio);
      }
    }
  }
  return ratios;
}

}  // namespace
}  // namespace ullage::bench

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: ullage_threads DEVICE SCRIPT\n";
    return 2;
  }
  try {
    std::cout << ullage::bench::compare(argv[1], ullage::bench::read_script(argv[2])) << '\n';
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
