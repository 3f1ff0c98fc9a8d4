#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "backend/device.hpp"
#include "core/fork.hpp"
#include "streams/device_streams.hpp"
#include "system/host_memory.hpp"
#include "transfer/staging.hpp"

namespace ullage::detail {

class DevicePool;

/// What a device has once it is in use.
struct OpenDevice {
  explicit OpenDevice(std::unique_ptr<DeviceContext> opened) : context(std::move(opened)) {}

  std::unique_ptr<DeviceContext> context;
  DeviceStreams streams{context->queues()};
  Staging staging{*context, streams};
};

/// The pools on one device.
struct PoolList {
  PoolLock<> mutex;  ///< No pool is made or destroyed while it is held.
  std::vector<DevicePool*> pools;
};

/// What a `Device` handle points at. It is never destroyed, so that frees work during exit.
class DeviceState {
 public:
  DeviceState(DeviceInfo info, std::unique_ptr<DeviceDriver> driver);

  [[nodiscard]] const DeviceInfo& info() const noexcept { return info_; }
  [[nodiscard]] bool is_host() const noexcept { return is_host_; }

  /// Whether this is a GPU that came through a fork. Nothing of it may be touched, not even a lock.
  [[nodiscard]] bool is_inherited() const noexcept { return !is_host_ && witness_.is_in_child(); }

  [[nodiscard]] ForkWitness witness() const noexcept { return witness_; }

  /// Creates the context, the first time.
  Result<OpenDevice*> open();
  [[nodiscard]] bool is_open() const noexcept { return open_ != nullptr; }

  [[nodiscard]] DeviceDriver& driver() const noexcept { return *driver_; }
  Result<DeviceMemory> memory();

  /// The process's one pool of that kind, made on first use.
  Result<std::shared_ptr<DevicePool>> shared_pool(MemoryKind kind = MemoryKind::device);

  void add(DevicePool& pool);
  void remove(DevicePool& pool) noexcept;

  /// No pool is made or destroyed meanwhile.
  void for_each_pool(const std::function<void(DevicePool&)>& visit);

 private:
  PoolList& pool_list();

  const DeviceInfo info_;
  const bool is_host_;
  const ForkWitness witness_;
  const std::unique_ptr<DeviceDriver> driver_;

  std::mutex open_mutex_;
  std::unique_ptr<OpenDevice> owned_;
  std::atomic<OpenDevice*> open_ = nullptr;

  // A GPU's pools. The host's are in `HostPools`, which carries them through a fork.
  std::mutex shared_pool_mutex_;
  std::map<MemoryKind, std::shared_ptr<DevicePool>> shared_pools_;
  PoolList own_pools_;
};

/// The host's memory, less the pages that its pools were promised and have yet to touch.
std::optional<HostMemory> host_memory_for_gpus();

/// A driver would lock more than is available, and the machine would freeze.
Status check_host_has_room(Bytes size);

Error forked_error();

/// Shares something that calls the driver as it goes. In a fork of this process it never goes.
template <typename T>
std::shared_ptr<T> share_on(const DeviceState& device, std::unique_ptr<T> object) {
  return {object.release(), [&device](T* doomed) {
            if (!device.is_inherited()) {
              delete doomed;
            }
          }};
}

}  // namespace ullage::detail
