#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <thread>
#include <vector>

#include <nlohmann/json.hpp>

#include "../turns.hpp"
#include "doubles/cuda/control.hpp"

namespace ullage::bench {

inline double mean_nanoseconds(const std::function<void()>& run, std::size_t times) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  for (std::size_t time = 0; time < times; ++time) {
    run();
  }
  const std::chrono::duration<double, std::nano> elapsed = Clock::now() - start;
  return elapsed.count() / static_cast<double>(times);
}

/// What one call to a double costs, as the median of a few trials.
inline double call_nanoseconds(const std::function<void()>& call) {
  std::vector<double> trials(9);
  std::generate(trials.begin(), trials.end(), [&] { return mean_nanoseconds(call, 100'000); });
  std::sort(trials.begin(), trials.end());
  return trials[trials.size() / 2];
}

/// The driver's calls so far that take, move or give back memory.
inline std::uint64_t mapping_calls() {
  std::uint64_t total = 0;
  for (const char* function : {"cuMemAlloc", "cuMemFree", "cuMemCreate", "cuMemRelease", "cuMemMap",
                               "cuMemUnmap", "cuMemSetAccess"}) {
    total += testing::cuda_double::calls(function);
  }
  return total;
}

/// Warms each player, whose `run` plays the script once, then times all in turn. Gives each one's
/// nanoseconds for a pair in every repetition, and its mean calls for a timed pair.
inline nlohmann::ordered_json run_trials(const std::vector<Contender>& players, std::size_t pairs,
                                         const std::uint64_t& runtime_calls) {
  constexpr std::size_t kWarmUps = 10;
  constexpr std::size_t kRepetitions = 21;
  constexpr std::size_t kPairsInRepetition = 50'000;
  const std::size_t loops = kPairsInRepetition / pairs + 1;
  const auto timed_pairs = static_cast<double>(kRepetitions * loops * pairs);

  // A real driver starts threads. Until one has started, glibc's locks skip their atomic steps.
  std::thread([] {}).join();

  nlohmann::ordered_json results;
  for (const Contender& player : players) {
    mean_nanoseconds(player.run, kWarmUps);
    results[player.name] = nlohmann::ordered_json::object();
  }
  for (const std::size_t index : turn_order(players.size(), kRepetitions)) {
    const Contender& player = players[index];
    nlohmann::ordered_json& result = results[player.name];
    const auto count = [&](const char* kind, std::uint64_t calls) {
      result[kind] = result.value(kind, 0.0) + static_cast<double>(calls) / timed_pairs;
    };
    const std::uint64_t runtime_before = runtime_calls;
    const std::uint64_t driver_before = testing::cuda_double::calls();
    const std::uint64_t mapping_before = mapping_calls();
    result["ns"].push_back(mean_nanoseconds(player.run, loops) / static_cast<double>(pairs));
    count("runtime_calls", runtime_calls - runtime_before);
    count("driver_calls", testing::cuda_double::calls() - driver_before);
    count("mapping_calls", mapping_calls() - mapping_before);
  }
  return results;
}

}  // namespace ullage::bench
