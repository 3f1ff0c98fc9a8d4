#pragma once

#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "backend/queues.hpp"
#include "core/range.hpp"
#include "process/caches.hpp"
#include "toolkit/tensor/buffer_state.hpp"
#include "ullage/allocator.hpp"

namespace ullage::detail {

/// Hands out buffers from any pools, counts them, and keeps some freed ones for reuse. Thread-safe.
class BufferCache final : public Reclaimer, public std::enable_shared_from_this<BufferCache> {
 public:
  struct Limits {
    Bytes bytes = kUnlimited;
    std::uint64_t blocks = kUnlimited;
    bool keeps_pages = true;  ///< If not, the pool is trimmed after each free.
  };

  struct BufferRequest {
    Layout layout;
    Bytes least = 0;  ///< The size of a new block.
    Bytes most = 0;   ///< The largest idle block that will do.
    Contents contents = Contents::zeroed;
  };

  struct Figures {
    GpuStats lent;
    PoolStats idle;
  };

  /// Buffers may outlive the result. From then on their memory goes straight back to its pool.
  static std::shared_ptr<BufferCache> create(Limits limits);

  explicit BufferCache(Limits limits) noexcept : limits_(limits) {}

  Result<TensorBuffer> take(const Pool& pool, BufferRequest request);
  Status give_back(const TensorBuffer& buffer);
  Status give_back(const Pool& pool, Address address);

  void release(const DevicePool* pool) noexcept override;

  /// Releases the idle blocks, and trims their pools.
  void clear() noexcept;

  [[nodiscard]] Figures figures() const noexcept;

 private:
  struct Entry {
    Pool pool;
    Block block;
  };

  /// A pool, and a size or an address in it.
  using Key = std::pair<const DevicePool*, std::uint64_t>;
  using Idle = std::multimap<Key, Entry>;

  Result<Block> find_block(const Pool& pool, const BufferRequest& request);
  std::optional<Block> reuse(const Pool& pool, const BufferRequest& request);
  Idle take_idle(const DevicePool* pool) noexcept;
  void take_back(const Entry& entry, bool is_ordered) noexcept;
  bool keep(const Entry& entry) noexcept;
  void free_after_the_device(const Entry& entry) noexcept;
  static void free_cached(const Entry& entry) noexcept;

  // A `RecordsLock` guards every member below.
  Limits limits_;
  Idle idle_;  ///< By size, and the oldest first.
  Bytes idle_bytes_ = 0;
  std::map<Key, std::weak_ptr<BufferState>> lent_;  ///< By address.
  GpuStats stats_;
  std::vector<std::pair<Pool, Fence>> awaited_;  ///< What freed blocks are waiting for.
};

}  // namespace ullage::detail
