#include "ullage/cleanup.hpp"

#include <string>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "process/device_pool.hpp"
#include "toolkit/figures/frameworks.hpp"
#include "toolkit/guard/log.hpp"

namespace ullage {
namespace detail {
namespace {

enum class CleanupTier { simple, gentle, aggressive };

void trim_pools(CleanupTier tier) {
  for_every_pool([tier](DevicePool& pool) {
    if (pool.is_shared() || tier == CleanupTier::aggressive) {
      pool.idle().trim();
    }
  });
}

/// Does each step of a tier, and logs those that fail. Returns whether all of them worked and, with
/// `needs_gpu`, whether there is a GPU.
bool clean_up(CleanupTier tier, bool needs_gpu = true) noexcept try {
  bool has_worked = true;
  const auto check = [&](const auto& outcome, const std::string& step) {
    if (!outcome) {
      has_worked = false;
      diagnose(LogLevel::error,
               fmt::format("cleanup could not {}: {}", step, outcome.error().what()));
    }
    return outcome.ok();
  };

  std::vector<std::pair<std::shared_ptr<Framework>, std::string>> users;
  for (const std::shared_ptr<Framework>& framework : all_frameworks()) {
    const Result<std::vector<std::string>> devices = ask(framework, &Framework::devices_in_use);
    if (check(devices, "list the devices in use")) {
      for (const std::string& device : *devices) {
        users.emplace_back(framework, device);
      }
    }
  }
  const bool waits = tier >= CleanupTier::gentle;
  if (waits) {
    // Each framework waits for itself, since that is how it learns that its blocks are free.
    for (const auto& [framework, device] : users) {
      check(ask(framework, &Framework::synchronize, device), "wait for " + device);
    }
  }
  const bool uses_gpu = !users.empty();
  users.emplace_back(own_pools(), "host");
  for (const auto& [framework, device] : users) {
    check(ask(framework, &Framework::release_cache, device), "release the cache on " + device);
  }
  if (waits) {
    trim_pools(tier);
  }

  if (!has_worked || !needs_gpu || uses_gpu) {
    return has_worked;
  }
  const Result<std::optional<std::string>> gpu = current_gpu();
  return check(gpu, "find the current GPU") && gpu->has_value();
} catch (const std::exception& error) {
  diagnose(LogLevel::error, error.what());
  return false;
}

}  // namespace
}  // namespace detail

bool simple_memory_cleanup() noexcept {
  return detail::clean_up(detail::CleanupTier::simple);
}

bool gentle_memory_cleanup() noexcept {
  return detail::clean_up(detail::CleanupTier::gentle);
}

bool aggressive_memory_cleanup() noexcept {
  return detail::clean_up(detail::CleanupTier::aggressive);
}

bool emergency_memory_cleanup() noexcept {
  return aggressive_memory_cleanup();
}

void cleanup_gpu_memory() noexcept {
  detail::clean_up(detail::CleanupTier::gentle, /*needs_gpu=*/false);
}

}  // namespace ullage
