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

/// Runs all in turn, starting each round with the next, so that a machine whose speed drifts slows
/// them alike. Gives the seconds by contender, and then by round.
inline std::vector<std::vector<double>> take_turns(const std::vector<Contender>& contenders,
                                                   std::size_t rounds) {
  using Clock = std::chrono::steady_clock;
  std::vector<std::vector<double>> seconds(contenders.size());
  for (std::size_t round = 0; round < rounds; ++round) {
    for (std::size_t turn = 0; turn < contenders.size(); ++turn) {
      const std::size_t index = (round + turn) % contenders.size();
      const Clock::time_point start = Clock::now();
      contenders[index].run();
      seconds[index].push_back(std::chrono::duration<double>(Clock::now() - start).count());
    }
  }
  return seconds;
}

}  // namespace ullage::bench
