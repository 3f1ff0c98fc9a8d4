#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "runtime/background_thread.hpp"
#include "runtime/device_pool.hpp"
#include "runtime/idle_watcher.hpp"

namespace ullage::detail {

/// Every host pool in the process. It carries them safely through a fork, and runs the one thread
/// that watches their idle pages. It is never destroyed, so that frees work during exit.
class HostPools {
 public:
  static HostPools& instance();

  void add(DevicePool& pool);
  void remove(DevicePool& pool) noexcept;
  void for_each(const std::function<void(DevicePool&)>& visit);

  /// The process's shared pool, made on first use.
  Result<std::shared_ptr<DevicePool>> shared_pool();

  /// The shared pool if it has been made, and serves `ullage run`. It takes no lock.
  [[nodiscard]] DevicePool* jobs_pool() const noexcept { return jobs_pool_; }

  /// Starts the watcher's thread if `size`, which may be idle, is enough to be worth it. A fork
  /// ends the thread, since Python warns of any that it finds.
  void watch(Bytes size) noexcept;
  void stop_watching() noexcept;

 private:
  HostPools();

  std::optional<std::chrono::microseconds> look() noexcept;

  void end_thread() noexcept;
  void before_fork() noexcept;
  void after_fork(bool in_child) noexcept;

  // These locks are taken in this order, and all before any pool's own.
  PoolLock<> thread_mutex_;
  std::optional<BackgroundThread> thread_;
  std::optional<IdleWatcher> watcher_;
  std::atomic<bool> is_watching_ = false;

  PoolLock<> shared_pool_mutex_;
  std::shared_ptr<DevicePool> shared_pool_;
  std::atomic<DevicePool*> jobs_pool_ = nullptr;

  PoolLock<> mutex_;
  std::vector<DevicePool*> pools_;
};

}  // namespace ullage::detail
