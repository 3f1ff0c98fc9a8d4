#include "ullage/cleanup.hpp"

#include <string>
#include <vector>

#include <fmt/format.h>

#include "process/device_pool.hpp"
#include "process/devices.hpp"
#include "toolkit/figures/frameworks.hpp"
#include "toolkit/figures/own_pools.hpp"
#include "toolkit/guard/log.hpp"

namespace ullage {
namespace detail {
namespace {

enum class CleanupTier { simple, gentle, aggressive };

class Cleanup {
 public:
  /// Returns whether every step worked.
  bool run(CleanupTier tier) noexcept {
    try {
      find_users();
      if (tier >= CleanupTier::gentle) {
        synchronize();
      }
      release_caches();
      if (tier >= CleanupTier::gentle) {
        trim_pools(tier);
      }
    } catch (const std::exception& error) {
      diagnose(LogLevel::error, error.what());
      return false;
    }
    return has_worked_;
  }

  /// The same, and whether there is a GPU.
  bool run_on_gpu(CleanupTier tier) noexcept {
    if (!run(tier)) {
      return false;
    }
    try {
      return !users_.empty() || has_gpu();
    } catch (const std::exception& error) {
      diagnose(LogLevel::error, error.what());
      return false;
    }
  }

 private:
  struct User {
    std::shared_ptr<Framework> framework;
    std::string device;
  };

  void find_users() {
    for (const std::shared_ptr<Framework>& framework : all_frameworks()) {
      const Result<std::vector<std::string>> devices = framework->devices_in_use();
      if (!devices) {
        note_failure("list the devices in use", devices.error());
        continue;
      }
      for (const std::string& device : *devices) {
        users_.push_back({framework, device});
      }
    }
  }

  /// Each framework does its own, since that is how it learns that its blocks are free.
  void synchronize() {
    for (const User& user : users_) {
      if (const Status status = user.framework->synchronize(user.device); !status) {
        note_failure("wait for " + user.device, status.error());
      }
    }
  }

  void release_caches() {
    std::vector<User> holders = users_;
    holders.push_back({own_pools(), "host"});
    for (const User& holder : holders) {
      if (const Status status = holder.framework->release_cache(holder.device); !status) {
        note_failure("release the cache on " + holder.device, status.error());
      }
    }
  }

  static void trim_pools(CleanupTier tier) {
    for (DeviceState* device : loaded_devices()) {
      device->for_each_pool([tier](DevicePool& pool) {
        if (pool.is_shared() || tier == CleanupTier::aggressive) {
          pool.idle().trim();
        }
      });
    }
  }

  bool has_gpu() {
    const Result<std::optional<std::string>> gpu = current_gpu();
    if (!gpu) {
      note_failure("find the current GPU", gpu.error());
    }
    return gpu && gpu->has_value();
  }

  void note_failure(const std::string& step, const Error& error) {
    has_worked_ = false;
    diagnose(LogLevel::error, fmt::format("cleanup could not {}: {}", step, error.what()));
  }

  std::vector<User> users_;
  bool has_worked_ = true;
};

}  // namespace
}  // namespace detail

bool simple_memory_cleanup() noexcept {
  return detail::Cleanup().run_on_gpu(detail::CleanupTier::simple);
}

bool gentle_memory_cleanup() noexcept {
  return detail::Cleanup().run_on_gpu(detail::CleanupTier::gentle);
}

bool aggressive_memory_cleanup() noexcept {
  return detail::Cleanup().run_on_gpu(detail::CleanupTier::aggressive);
}

bool emergency_memory_cleanup() noexcept {
  return aggressive_memory_cleanup();
}

void cleanup_gpu_memory() noexcept {
  detail::Cleanup().run(detail::CleanupTier::gentle);
}

}  // namespace ullage
