#include <algorithm>
#include <functional>

#include "core/errors.hpp"
#include "process/caches.hpp"
#include "process/device_pool.hpp"
#include "process/devices.hpp"
#include "toolkit/figures/frameworks.hpp"

namespace ullage::detail {
namespace {

/// Null unless its back end is loaded already.
DeviceState* find_loaded(const std::string& name) {
  for (DeviceState* device : loaded_devices()) {
    if (device->info().name == name) {
      return device;
    }
  }
  return nullptr;
}

void for_each_pool_on(const std::string& name, const std::function<void(DevicePool&)>& visit) {
  if (DeviceState* device = find_loaded(name)) {
    device->for_each_pool(visit);
  }
}

/// Pinned memory is the host's, so it is in no GPU's figures.
bool counts_towards_device(const DevicePool& pool) {
  return pool.options().kind != MemoryKind::pinned;
}

bool is_gpu_in_use(const DeviceState* device) {
  return !device->is_host() && device->is_open();
}

DeviceState* choose_gpu(const std::vector<DeviceState*>& devices) {
  const auto is_current = [](const DeviceState* device) { return device->driver().is_current(); };
  auto chosen = std::find_if(devices.begin(), devices.end(), is_current);
  if (chosen == devices.end()) {
    chosen = std::find_if(devices.begin(), devices.end(), is_gpu_in_use);
  }
  return chosen == devices.end() ? nullptr : *chosen;
}

class OwnPools final : public Framework {
 public:
  Result<std::optional<std::string>> current_device() override {
    DeviceState* device = choose_gpu(loaded_devices());
    if (device == nullptr) {
      const std::vector<DeviceState*> gpus = default_gpus();
      if (gpus.empty()) {
        return std::optional<std::string>();
      }
      device = choose_gpu(gpus);
      device = device != nullptr ? device : gpus.front();
    }
    return std::optional(device->info().name);
  }

  Result<std::vector<std::string>> devices_in_use() override {
    std::vector<std::string> names;
    for (const DeviceState* device : loaded_devices()) {
      if (is_gpu_in_use(device)) {
        names.push_back(device->info().name);
      }
    }
    return names;
  }

  Result<bool> has_device(const std::string& name) override { return find_loaded(name) != nullptr; }

  Result<DeviceCapacity> capacity(const std::string& name) override {
    const Result<DeviceState*> device = find_device(name);
    if (!device) {
      return device.error();
    }
    return (*device)->is_host() ? host_capacity(**device) : gpu_capacity(**device);
  }

  Result<Holdings> holdings(const std::string& name) override {
    Holdings sum;
    for_each_pool_on(name, [&](DevicePool& pool) {
      if (counts_towards_device(pool)) {
        const Statistics figures = pool.statistics();
        sum.allocated_bytes += figures.live_bytes;
        sum.reserved_bytes += figures.resident_bytes;
        // The idle pages of a caller's own pool serve nobody else.
        sum.releasable_bytes += pool.is_shared() ? figures.idle_bytes + figures.cached_bytes : 0;
        sum.peak_bytes += figures.live_peak_bytes;
      }
    });
    return sum;
  }

  Result<std::optional<std::uint64_t>> restart_peak(const std::string& name) override {
    Bytes peak = 0;
    for_each_pool_on(name, [&](DevicePool& pool) {
      peak += counts_towards_device(pool) ? pool.inspect().restart_recent_peak() : 0;
    });
    return std::optional(peak);
  }

  Status synchronize(const std::string& name) override {
    const Result<DeviceState*> device = find_device(name);
    const Result<OpenDevice*> open = device ? (*device)->open() : device.error();
    Status status = open ? (*open)->streams.synchronize_unless_capturing() : open.error();
    if (status) {
      status = (*open)->context->queues().take_failure();
    }
    return status ? status : with_prefix("Error", status.error());
  }

  /// The callers' own pools keep their pages.
  Status release_cache(const std::string& name) override {
    std::vector<const DevicePool*> shared;
    for_each_pool_on(name, [&](const DevicePool& pool) {
      if (pool.is_shared()) {
        shared.push_back(&pool);
      }
    });
    for (const DevicePool* pool : shared) {
      release_caches(pool);
    }
    for_each_pool_on(name, [](DevicePool& pool) {
      if (pool.is_shared()) {
        pool.idle().trim_without_waiting();
      }
    });
    return {};
  }

 private:
  static Result<DeviceCapacity> host_capacity(DeviceState& host) {
    const Result<DeviceMemory> memory = host.memory();
    if (!memory) {
      return memory.error();
    }
    return DeviceCapacity{.total_bytes = memory->total_bytes, .free_bytes = memory->free_bytes};
  }

  static Result<DeviceCapacity> gpu_capacity(DeviceState& gpu) {
    const Result<DriverFigures> figures = gpu.driver().figures();
    if (!figures) {
      return figures.error();
    }
    return DeviceCapacity{figures->total, figures->free, gpu.info().unified, figures->driver_share};
  }
};

const std::shared_ptr<Framework>& the_own_pools = *new std::shared_ptr<Framework>(new OwnPools);

}  // namespace

std::uint64_t resident_in_pools(const std::string& device) {
  Bytes resident = 0;
  for_each_pool_on(device, [&](DevicePool& pool) { resident += pool.inspect().resident(); });
  return resident;
}

const std::shared_ptr<Framework>& own_pools() {
  return the_own_pools;
}

void for_every_pool(const std::function<void(DevicePool&)>& visit) {
  for (DeviceState* device : loaded_devices()) {
    device->for_each_pool(visit);
  }
}

}  // namespace ullage::detail
