#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "advise/pool_errors.hpp"
#include "system/device_memory.hpp"
#include "pool/pool_engine.hpp"
#include "runtime/device_state.hpp"
#include "runtime/limit_follower.hpp"
#include "runtime/next_tier.hpp"
#include "runtime/pauser.hpp"
#include "job/run_reporter.hpp"
#include "transfer/transfers.hpp"
#include "ullage/pool.hpp"

namespace ullage::detail {

/// What a `Pool` handle points at: an engine, wired to its device and to the process.
///
/// Nothing else here may be called once `is_inherited()`.
class DevicePool {
 public:
  /// `run` is given for the pool that reports to `ullage run`.
  static Result<std::shared_ptr<DevicePool>> create(const PoolOptions& options,
                                                    const std::optional<RunSettings>& run = {});

  /// Every pool that has not been destroyed.
  static std::vector<std::shared_ptr<DevicePool>> living();

  DevicePool(DeviceState& device, OpenDevice& open, Memory memory,
             std::unique_ptr<NextTier> next_tier, const PoolOptions& options,
             const std::optional<RunSettings>& run);
  DevicePool(const DevicePool&) = delete;
  DevicePool& operator=(const DevicePool&) = delete;
  ~DevicePool();

  [[nodiscard]] bool is_inherited() const noexcept {
    return streams_ != nullptr && device_.is_inherited();
  }
  [[nodiscard]] DeviceState& device() const noexcept { return device_; }
  [[nodiscard]] bool has_virtual_memory() const noexcept { return memory_.index() == 0; }

  [[nodiscard]] MemoryKind kind() const noexcept { return kind_; }
  [[nodiscard]] bool is_in_device_memory() const noexcept;

  /// Whether it is one of the process's own pools, rather than one that the caller made.
  [[nodiscard]] bool is_shared() const noexcept { return is_shared_; }
  void mark_shared() noexcept { is_shared_ = true; }

  [[nodiscard]] PoolEngine& engine() noexcept { return engine_; }
  [[nodiscard]] const Transfers& transfers() const noexcept { return transfers_; }

  [[nodiscard]] Pauser& pauser() noexcept { return pauser_; }

  [[nodiscard]] bool spills() const noexcept { return next_tier_ != nullptr; }
  [[nodiscard]] const std::optional<std::string>& spill_folder() const noexcept {
    return spill_folder_;
  }

  [[nodiscard]] std::string display_name() const;

  /// Checks the arguments, allocates, and words any failure.
  Result<Block> allocate(Request request, Stream stream);
  [[nodiscard]] Error describe(const Refusal& refusal) const noexcept;
  [[nodiscard]] Error bad_free(FreeOutcome outcome, Address address, Stream stream) const noexcept;

  Status record_stream(const Block& block, Stream stream);
  Result<NativeBlock> native_block(const Block& block);
  Status allow_access_from(DeviceState& peer);
  Result<SharedMemory> share(const Block& block);

  /// Replaces the budget. `kUnlimited` is none.
  void set_budget(Bytes budget) noexcept;

  /// Makes a pool that spills ask the device what is left, before it next grows.
  void expect_less_room() noexcept;

  /// Adds what it holds of its device's own memory.
  void add_to(OwnMemory& own);

  /// Makes freed memory wait for this device and for every other that uses the pool. See
  /// `PoolEngine::distrust_streams`.
  void distrust_streams();

  /// Waits for this device and for every other that uses the pool. Fails during a capture.
  Status wait_for_all_work();

  /// No page can move during a capture, so the idle ones go back before it.
  void prepare_for_capture() noexcept;

  // The rest is for the host's pools, and is in device_pool_host.cpp.

  /// See `HostPages::note_foreign_attributes`. An address outside the job's pool is ignored.
  void note_attributes(Address address) noexcept;

  /// How much of the pool's own memory has been touched.
  Bytes bytes_present();

  /// Fails unless the host has that much available, if need be after giving up idle pages.
  Status make_room_on_host(Bytes size);

  /// Takes the watcher's routine readings, for a pool that spills.
  void tend_spill(Bytes available, Bytes writable);

  [[nodiscard]] bool serves_ullage_run() const noexcept { return reporter_ != nullptr; }

  [[nodiscard]] RunReporter* reporter() const noexcept { return reporter_.get(); }

  /// Tells `ullage run` how much of the pool is in memory, if that may be a new peak.
  void measure_presence() noexcept;

  void before_fork() noexcept;
  void after_fork(bool in_child) noexcept;

 private:
  static void destroy(DevicePool* pool) noexcept;

  PoolEngine make_engine(const PoolOptions& options);
  void follow_limit(Bytes size);
  void note_spill(Bytes size) noexcept;
  [[nodiscard]] FileBackend* spill_file() const noexcept;
  [[nodiscard]] MemorySource& source() const { return source_of(memory_); }
  [[nodiscard]] BudgetSetBy budget_set_by(const Refusal& refusal) const noexcept;

  DeviceState& device_;
  DeviceContext& context_;
  DeviceStreams* streams_;  ///< Null on the host.
  MemoryKind kind_;
  std::atomic<Bytes> own_budget_;
  std::atomic<bool> is_shared_ = false;
  Memory memory_;
  std::unique_ptr<NextTier> next_tier_;
  std::unique_ptr<LimitFollower> follower_;  ///< Set with the next tier.
  std::optional<std::string> spill_folder_;
  std::unique_ptr<RunReporter> reporter_;
  PoolEngine engine_;
  Transfers transfers_;
  Pauser pauser_{*this};
  std::set<DeviceStreams*> peers_;  ///< Changed only while the pool's pages are held still.
  Bytes inherited_live_ = 0;
  std::atomic<std::uint64_t> record_when_measured_ = 0;
};

}  // namespace ullage::detail
