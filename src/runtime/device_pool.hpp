#pragma once

#include <memory>
#include <optional>
#include <string>

#include "advise/pool_errors.hpp"
#include "backend/host/host_backend.hpp"
#include "pool/pool_engine.hpp"
#include "runtime/run/run_reporter.hpp"
#include "ullage/pool.hpp"

namespace ullage::detail {

/// What a `Pool` handle points at: an engine, wired to its device and to the process.
class DevicePool {
 public:
  /// `run` is given for the pool that reports to `ullage run`.
  static Result<std::shared_ptr<DevicePool>> create(const PoolOptions& options,
                                                    const std::optional<RunSettings>& run = {});

  DevicePool(const PoolOptions& options, const std::optional<RunSettings>& run);
  DevicePool(const DevicePool&) = delete;
  DevicePool& operator=(const DevicePool&) = delete;
  ~DevicePool();

  [[nodiscard]] PoolEngine& engine() noexcept { return engine_; }

  [[nodiscard]] bool serves_ullage_run() const noexcept { return reporter_ != nullptr; }

  /// Checks the arguments, allocates, and words any failure.
  Result<Block> allocate(Request request, Stream stream);

  [[nodiscard]] Error bad_free(FreeOutcome outcome, Address address) const noexcept;

  /// Tells `ullage run` if huge pages are being wasted on blocks that are barely written.
  void look_for_sparse_pages() noexcept;

  /// Tells `ullage run` how much the process holds outside this pool. From outside the process,
  /// pool pages that were never touched would hide some of it.
  void measure_outside();

  void after_fork(bool in_child) noexcept;

 private:
  std::string device_;
  HostBackend backend_;
  std::unique_ptr<RunReporter> reporter_;
  PoolEngine engine_;
  Bytes inherited_live_ = 0;
};

}  // namespace ullage::detail
