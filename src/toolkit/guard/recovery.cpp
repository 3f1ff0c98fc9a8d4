// Recovering from an OOM: the tiers of cleanup, what the retries need, and the log for both.

#include <memory>
#include <new>
#include <string>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "core/fork.hpp"
#include "core/log.hpp"
#include "process/device_pool.hpp"
#include "toolkit/figures/frameworks.hpp"
#include "ullage/cleanup.hpp"
#include "ullage/log.hpp"
#include "ullage/retry.hpp"

namespace ullage {
namespace detail {
namespace {

using SharedHandler = std::shared_ptr<const LogHandler>;

SharedHandler& log_handler = *new SharedHandler;

SharedHandler current_handler() {
  const RecordsLock lock;
  return log_handler;
}

/// Gives a message to the program's log handler, or else writes it to standard error.
void diagnose(LogLevel level, std::string_view message) noexcept {
  try {
    if (const SharedHandler handler = current_handler()) {
      (*handler)(level, message);
      return;
    }
  } catch (const std::exception&) {
    // Standard error has it instead.
  }
  say(message);
}

bool is_bad_alloc(const std::exception& error) {
  return dynamic_cast<const std::bad_alloc*>(&error) != nullptr;
}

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

void set_log_handler(LogHandler handler) {
  auto shared = handler ? std::make_shared<const LogHandler>(std::move(handler)) : nullptr;
  const detail::RecordsLock lock;
  detail::log_handler.swap(shared);
}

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

bool is_oom(const std::exception& error) {
  if (const auto* ours = dynamic_cast<const Error*>(&error)) {
    return ours->code() == ErrorCode::out_of_memory;
  }
  return detail::is_bad_alloc(error) || is_oom(std::string_view(error.what()));
}

bool is_device_oom(const std::exception& error) {
  if (!is_oom(error)) {
    return false;
  }
  // Thrust and RMM report a device's OOM with a `std::bad_alloc` of their own.
  const OomPlace place = explain_error(error.what()).place;
  return place == OomPlace::device || (place == OomPlace::unknown && !detail::is_bad_alloc(error));
}

std::string detail::fallback_caveat() {
  const Result<std::optional<std::string>> gpu = current_gpu();
  if (!gpu || !*gpu) {
    return "";
  }
  const Result<DeviceCapacity> capacity = capacity_of(**gpu);
  if (!capacity || !capacity->unified) {
    return "";
  }
  return fmt::format(", which may not help because {} and the CPU have the same memory", **gpu);
}

void detail::warn_of_fallback(std::string_view error) {
  diagnose(LogLevel::warning,
           fmt::format("the GPU ran out of memory, so falling back to the CPU{}: {}",
                       fallback_caveat(), error));
}

void detail::warn_of_smaller_batch(std::string_view error, std::size_t from, std::size_t to) {
  diagnose(LogLevel::warning,
           fmt::format("a batch of {} ran out of memory, so trying {}: {}", from, to, error));
}

}  // namespace ullage
