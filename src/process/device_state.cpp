#include "process/device_state.hpp"

#include <utility>

#include <fmt/format.h>

#include "backend/host/system_memory.hpp"
#include "core/errors.hpp"
#include "core/log.hpp"
#include "core/size_text.hpp"
#include "job/settings.hpp"
#include "process/device_pool.hpp"
#include "process/devices.hpp"
#include "process/gpu_account.hpp"
#include "process/host_pools.hpp"
#include "system/device_memory.hpp"

namespace ullage::detail {
namespace {

OwnMemory memory_in_pools(DeviceState& device) {
  OwnMemory own;
  device.for_each_pool([&](DevicePool& pool) {
    if (pool.is_in_device_memory()) {
      const Statistics figures = pool.statistics();
      own.live += figures.live_bytes - figures.spilled_bytes - figures.paused_bytes;
      own.resident += figures.resident_bytes;
      own.untouched +=
          device.is_host() ? excess_over(figures.resident_bytes, bytes_present(pool)) : 0;
    }
  });
  return own;
}

/// The host's memory that our GPU pools hold, and that the system does not put down to us.
Bytes held_by_unified_gpus() {
  Bytes held = 0;
  for (DeviceState* device : loaded_devices()) {
    const DeviceInfo& info = device->info();
    if (info.unified && !info.is_cpu && !device->driver().is_in_process_footprint()) {
      held += memory_in_pools(*device).resident;
    }
  }
  return held;
}

/// A GPU that cannot spill as `ullage run` asked still serves the job.
Result<std::shared_ptr<DevicePool>> create_for_process(PoolOptions options) {
  const Result<std::optional<RunSettings>> run = RunSettings::from_environment();
  if (!run || !*run || !(*run)->spill || options.kind != MemoryKind::device) {
    return DevicePool::create(options, DevicePool::Use::shared);
  }
  options.spill = (*run)->spill;
  Result<std::shared_ptr<DevicePool>> spilling =
      DevicePool::create(options, DevicePool::Use::shared);
  if (spilling) {
    return spilling;
  }
  options.spill.reset();
  Result<std::shared_ptr<DevicePool>> plain = DevicePool::create(options, DevicePool::Use::shared);
  if (plain) {
    say(spilling.error().what());
  }
  return plain;
}

}  // namespace

DeviceState::DeviceState(DeviceInfo info, std::unique_ptr<DeviceDriver> driver)
    : info_(std::move(info)), is_host_(info_.name == "host"), driver_(std::move(driver)) {
  if (is_host_) {
    // So that a child never waits for a lock that its parent held.
    static_cast<void>(open());
  }
}

Result<OpenDevice*> DeviceState::open() {
  if (is_inherited()) {
    return forked_error();
  }
  if (OpenDevice* device = open_) {
    return device;
  }
  const std::lock_guard guard(open_mutex_);
  if (!owned_) {
    Result<std::unique_ptr<DeviceContext>> context = driver_->open();
    if (!context) {
      return with_prefix("cannot start using " + info_.name, context.error());
    }
    owned_ = std::make_unique<OpenDevice>(std::move(*context));
    open_ = owned_.get();
  }
  return owned_.get();
}

Result<DeviceMemory> DeviceState::memory() {
  if (is_inherited()) {
    return forked_error();
  }
  Result<DriverFigures> figures = driver_->figures();
  if (!figures) {
    return figures.error();
  }
  OwnMemory own = memory_in_pools(*this);
  if (!is_host_) {
    // The pool still has the segments of a `MemPool` that is asleep, but the device does not.
    const Bytes asleep = GpuAccount::of(info_.name).asleep();
    own.resident = excess_over(own.resident, asleep);
    own.live = excess_over(own.live, asleep);
    return account_for(*figures, own, info_.unified ? host_memory_for_gpus() : std::nullopt);
  }
  figures->this_process =
      os::memory_of().resident_anonymous + own.untouched + held_by_unified_gpus();
  const std::optional<HostMemory> host = HostMemoryReader().read();
  if (!host) {
    return Error(ErrorCode::system, "the system does not say how much memory it has");
  }
  return account_for(*figures, own, host);
}

Result<std::shared_ptr<DevicePool>> DeviceState::shared_pool(MemoryKind kind) {
  if (is_inherited()) {
    return forked_error();
  }
  // Outside our locks: it takes the loader's, which a thread that is waiting for ours may hold.
  if (const Status status = check_this_is_the_first_copy(); !status) {
    return status.error();
  }
  if (is_host_) {
    // The host has no other kind, and trying says so.
    return kind == MemoryKind::device ? HostPools::instance().shared_pool()
                                      : DevicePool::create({.kind = kind});
  }
  const std::lock_guard guard(shared_pool_mutex_);
  std::shared_ptr<DevicePool>& shared = shared_pools_[kind];
  if (!shared) {
    Result<std::shared_ptr<DevicePool>> pool =
        create_for_process({.device = info_.name, .kind = kind});
    if (!pool) {
      return pool;
    }
    shared = *pool;
  }
  return shared;
}

void DeviceState::add(DevicePool& pool) {
  const std::lock_guard guard(pool_list().mutex);
  pool_list().pools.push_back(&pool);
}

void DeviceState::remove(DevicePool& pool) noexcept {
  const std::lock_guard guard(pool_list().mutex);
  std::erase(pool_list().pools, &pool);
}

void DeviceState::for_each_pool(const std::function<void(DevicePool&)>& visit) {
  const std::lock_guard guard(pool_list().mutex);
  for (DevicePool* pool : pool_list().pools) {
    visit(*pool);
  }
}

PoolList& DeviceState::pool_list() {
  return is_host_ ? HostPools::instance().list : own_pools_;
}

std::optional<HostMemory> host_memory_for_gpus() {
  std::optional<HostMemory> host = HostMemoryReader().read();
  if (host) {
    const Bytes promised = memory_in_pools(*loaded_devices().front()).untouched;
    host->available = excess_over(host->available, promised);
  }
  return host;
}

Status check_host_has_room(Bytes size) {
  const std::optional<HostMemory> host = host_memory_for_gpus();
  if (host && size > host->available) {
    return Error(ErrorCode::out_of_memory,
                 fmt::format("this memory comes out of the host's, of which only {} is available",
                             format_size(host->available)));
  }
  return {};
}

Error forked_error() {
  return {ErrorCode::unavailable,
          "this process is a fork of one that had loaded the GPU's driver, which cannot be used "
          "after a fork; start it with 'spawn', or fork before the first use"};
}

}  // namespace ullage::detail
