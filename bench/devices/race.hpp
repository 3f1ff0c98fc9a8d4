#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>

#include <ullage/result.hpp>

#include "../turns.hpp"

namespace ullage::bench {

/// Runs each once untimed, then all in turn. Gives each one's median seconds.
inline nlohmann::ordered_json race(const std::vector<Contender>& contenders, std::size_t rounds) {
  for (const Contender& contender : contenders) {
    contender.run();
  }
  std::vector<std::vector<double>> seconds = take_turns(contenders, rounds);
  nlohmann::ordered_json medians;
  for (std::size_t index = 0; index < contenders.size(); ++index) {
    std::sort(seconds[index].begin(), seconds[index].end());
    medians[contenders[index].name] = seconds[index][rounds / 2];
  }
  return medians;
}

inline void must(const Status& status) {
  status.throw_if_failed();
}

/// For a driver's code, where 0 is success.
inline void must(int code) {
  if (code != 0) {
    throw Error(ErrorCode::system, "the driver gave error " + std::to_string(code), code);
  }
}

}  // namespace ullage::bench
