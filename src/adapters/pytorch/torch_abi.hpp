#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "pool/segment_source.hpp"

// All that PyTorch's shim sees of libullage. The shim is compiled on the user's machine, from
// the sources that were installed with the library, so this may change in any release. No exception
// crosses it.

namespace ullage::torch_abi {

struct Stat {
  std::int64_t current = 0;
  std::int64_t peak = 0;
  std::int64_t added = 0;
  std::int64_t removed = 0;
};

/// For all blocks, for those up to 1 MiB, and for the rest.
using StatArray = std::array<Stat, 3>;

struct Stats {
  StatArray blocks{};
  StatArray bytes{};
  StatArray requested_bytes{};

  // What is active includes the freed blocks that other streams may still be using.
  StatArray active_blocks{};
  StatArray active_bytes{};

  StatArray segments{};
  StatArray reserved_bytes{};
  std::vector<std::pair<PrivatePoolId, StatArray>> reserved_by_pool;

  /// Reserved and unused, but not to be had back. Its peak is the highest that was asked for.
  Stat stranded_bytes;

  std::int64_t retries = 0;
  std::int64_t refusals = 0;
  std::int64_t waits = 0;
  std::int64_t growths = 0;
  std::int64_t shrinkages = 0;
};

struct BlockView {
  enum class State { free, live, awaiting_streams };

  std::uintptr_t address = 0;
  std::size_t size = 0;
  std::size_t requested = 0;
  State state = State::free;
};

/// A run of the main pool's pages, or one allocation of a private pool. Its blocks tile it.
struct SegmentView {
  std::uintptr_t address = 0;
  std::size_t size = 0;
  void* stream = nullptr;
  bool is_large = false;
  bool is_run_of_pages = false;
  PrivatePoolId pool = kNoPool;
  std::vector<BlockView> blocks{};
};

struct Event {
  enum class Kind { allocated, freed, reusable, segment_added, segment_removed, mapped, unmapped };

  Kind kind = Kind::allocated;
  std::uintptr_t address = 0;
  std::size_t size = 0;
  void* stream = nullptr;
  PrivatePoolId pool = kNoPool;
};

class Listener {
 public:
  /// Called under the allocator's lock, on the thread that caused the event.
  virtual void hear(const Event& event) noexcept = 0;

 protected:
  ~Listener() = default;
};

struct Request {
  std::size_t size = 0;
  void* stream = nullptr;

  /// Whether the stream is never destroyed. If it may be, the allocator never calls the driver with
  /// it.
  bool stream_lasts = false;
  PrivatePoolId pool = kNoPool;

  /// A live block that is moving. The new one takes over its streams, and can be shared.
  const void* replaces = nullptr;
};

/// Whether another process can be given a block.
enum class Sharing { as_it_is, after_a_move, held_by_a_graph };

/// Why a request failed.
struct Failure {
  bool is_out_of_memory = false;
  std::string cause_and_cure;
  std::string what_ran_out{};     ///< One word, for a trace.
  std::size_t allowed_bytes = 0;  ///< The most that the allocator may reserve.
  std::size_t free_bytes = 0;     ///< On the device.
};

/// One live block of a private pool.
struct SavedBlock {
  std::uintptr_t address = 0;
  std::size_t requested = 0;
  void* stream = nullptr;
};

struct Usage {
  std::size_t block = 0;
  std::size_t allocated = 0;
  std::size_t reserved = 0;
};

enum class PoolOption { lends_on_shortage, never_splits, may_serve_a_graph };

/// PyTorch's memory on one device, over the process's pool. Thread-safe. It creates no context
/// until the first allocation, and is never destroyed.
class DeviceAllocator {
 public:
  /// Does now what the first allocation would do. That reports any failure.
  virtual void prepare() noexcept = 0;

  /// Whether this process is a fork of the one that used it. Frees then do nothing.
  [[nodiscard]] virtual bool is_inherited() const noexcept = 0;

  /// The hot path, for the main pool. It gives null if the request needs `allocate`.
  virtual void* try_allocate(std::size_t size, void* stream) noexcept = 0;

  /// `size` is not 0. On failure it gives null, and fills in `failure`.
  virtual void* allocate(const Request& request, Failure& failure) noexcept = 0;

  /// Counts a failure of `allocate` as one that the user will see.
  virtual void count_refusal(const Request& request, const Failure& failure) noexcept = 0;

  /// Returns whether that was a live block here.
  virtual bool deallocate(void* address) noexcept = 0;

  /// Returns whether that is a live block here. `user` is the allocator of the stream's device.
  virtual bool record_stream(void* address, DeviceAllocator& user, void* stream) noexcept = 0;

  /// Requires a live block.
  virtual Sharing sharing_of(const void* address) noexcept = 0;

  /// Gives back all idle memory, or that of one private pool. It does nothing during a capture.
  virtual void empty_cache(PrivatePoolId pool) noexcept = 0;

  /// Limits the reserved bytes, as well as any budget.
  virtual void set_limit(std::size_t bytes) noexcept = 0;

  /// About the largest request that would succeed.
  virtual std::size_t largest_block() noexcept = 0;

  /// Gives an error's words, or nothing.
  virtual std::string allow_access_from(int device) noexcept = 0;

  /// A pool is made by its first user. Its memory can go once it has none.
  virtual void add_user(PrivatePoolId pool, std::shared_ptr<SegmentSource> source) noexcept = 0;
  virtual void remove_user(PrivatePoolId pool) noexcept = 0;
  virtual int count_users(PrivatePoolId pool) noexcept = 0;
  virtual void set_option(PrivatePoolId pool, PoolOption option, bool value) noexcept = 0;

  virtual void begin_capture() noexcept = 0;
  virtual void end_capture() noexcept = 0;

  virtual std::vector<SavedBlock> live_blocks_of(PrivatePoolId pool) noexcept = 0;

  /// Makes those the pool's only live blocks. It changes nothing and returns false if any of their
  /// memory has left the pool.
  virtual bool restore(PrivatePoolId pool, const std::vector<SavedBlock>& blocks) noexcept = 0;

  virtual Stats stats() noexcept = 0;
  virtual void reset_peaks() noexcept = 0;
  virtual void reset_totals() noexcept = 0;

  /// `block` is 0 unless `address` is a live block's.
  virtual Usage usage(const void* address) noexcept = 0;
  virtual std::vector<SegmentView> segments() noexcept = 0;

  /// Null removes it.
  virtual void set_listener(Listener* listener) noexcept = 0;

 protected:
  ~DeviceAllocator() = default;
};

/// The type of `ullage_private_allocator`. It gives null, and says why, if the device cannot be
/// used.
using FindAllocator = DeviceAllocator* (*)(int device, std::size_t total_bytes,
                                           std::string& reason);

}  // namespace ullage::torch_abi
