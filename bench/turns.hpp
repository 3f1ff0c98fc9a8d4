#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <string>
#include <vector>

namespace ullage::bench {

struct Contender {
  std::string name;
  std::function<void()> run;
};

/// Whose turn it is, for every round. Each round starts with the next contender, so that a machine
/// whose speed drifts slows them alike.
inline std::vector<std::size_t> turn_order(std::size_t contenders, std::size_t rounds) {
  std::vector<std::size_t> order;
  for (std::size_t round = 0; round < rounds; ++round) {
    for (std::size_t turn = 0; turn < contenders; ++turn) {
      order.push_back((round + turn) % contenders);
    }
  }
  return order;
}

/// Runs all in turn. Gives the seconds by contender, and then by round.
inline std::vector<std::vector<double>> take_turns(const std::vector<Contender>& contenders,
                                                   std::size_t rounds) {
  using Clock = std::chrono::steady_clock;
  std::vector<std::vector<double>> seconds(contenders.size());
  for (const std::size_t index : turn_order(contenders.size(), rounds)) {
    const Clock::time_point start = Clock::now();
    contenders[index].run();
    seconds[index].push_back(std::chrono::duration<double>(Clock::now() - start).count());
  }
  return seconds;
}

}  // namespace ullage::bench
