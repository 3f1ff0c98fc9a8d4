#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ullage/framework.hpp"

// Asks every framework as if they were one.

namespace ullage::detail {

class DevicePool;

using Frameworks = std::vector<std::shared_ptr<Framework>>;

/// ullage's own back ends and pools, seen as one more framework. It also answers for `host`.
const std::shared_ptr<Framework>& own_pools();

/// The attached ones, and then ullage's own pools.
Frameworks all_frameworks();

/// An error that reads `<ExceptionType>: <message>`.
Error error_from(const std::exception& thrown);

/// Calls one of a framework's methods. What an attached framework throws becomes an error, so that
/// the steps after it still run.
template <typename Outcome, typename... Arguments>
Outcome ask(const std::shared_ptr<Framework>& framework,
            Outcome (Framework::*method)(const Arguments&...), const Arguments&... arguments) {
  try {
    return (*framework.*method)(arguments...);
  } catch (const std::exception& thrown) {
    if (framework == own_pools()) {
      throw;
    }
    return error_from(thrown);
  }
}

/// From the first framework that has the device. The error says why none has.
Result<DeviceCapacity> capacity_of(const std::string& device);

/// The sum over the frameworks. Its peak is too high if theirs came at different times.
Result<Holdings> holdings_on(const std::string& device);

/// Restarts each framework's peak, and returns their sum, or nothing if one keeps no peak.
Result<std::optional<std::uint64_t>> restart_peaks_on(const std::string& device);

/// Visits the pools of every device whose back end is loaded.
void for_every_pool(const std::function<void(DevicePool&)>& visit);

}  // namespace ullage::detail
