#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "ullage/block.hpp"
#include "ullage/export.h"
#include "ullage/result.hpp"
#include "ullage/statistics.hpp"

namespace ullage {

namespace detail {
class DevicePool;
}  // namespace detail

struct PoolOptions {
  std::string device = "host";

  /// The most that the pool's pages may add up to. Without one, only the device limits them.
  std::optional<std::uint64_t> budget_bytes{};

  /// Host only. Huge pages are faster, but a block that is barely written takes more memory.
  bool huge_pages = true;

  /// Called before a request fails, with its size and with no lock held. It may free blocks, and
  /// returns whether it did. It is called again for as long as it does and the request still fails.
  std::function<bool(std::size_t)> reclaim{};
};

/// A shared handle to a memory pool. Every call is thread-safe.
///
/// The pool, and every block still in it, goes when its last handle does.
class ULLAGE_API Pool {
 public:
  /// Makes a pool with its own budget.
  static Result<Pool> create(const PoolOptions& options = {});

  /// The process's one shared pool for `device`, which lasts until the process ends. Under
  /// `ullage run` it is the pool that tensors come from, and has the run's budget.
  static Result<Pool> of_process(std::string_view device = "host");

  // Moving copies, so that no handle is ever empty.
  Pool(const Pool&) = default;
  Pool& operator=(const Pool&) = default;
  ~Pool() = default;

  /// Allocates uninitialised memory for use on `stream`. Zero bytes give the empty block.
  ///
  /// `alignment` is a power of two, or 0 for the device's own (64 bytes on the host).
  /// After an error the pool is still usable.
  [[nodiscard]] Result<Block> allocate(std::size_t bytes, Stream stream = {},
                                       std::size_t alignment = 0) const;

  /// Frees a block whose last use was queued on `stream`. A bad free is reported and ignored.
  Status deallocate(const Block& block, Stream stream = {}) const noexcept;

  /// The same, by the block's address. This form cannot notice a double free once the address has
  /// been handed out again.
  Status deallocate(void* address, Stream stream = {}) const noexcept;

  /// Gives every idle page back to the device, and returns how many bytes that was.
  std::uint64_t trim() const noexcept;  // NOLINT(modernize-use-nodiscard)

  [[nodiscard]] Statistics statistics() const noexcept;

  /// Checks all of the pool's records against each other. Its cost grows with the block count.
  Status check_invariants() const;

  /// Whether both are handles to one pool.
  friend bool operator==(const Pool&, const Pool&) = default;

 private:
  explicit Pool(std::shared_ptr<detail::DevicePool> pool) noexcept;

  std::shared_ptr<detail::DevicePool> pool_;
};

}  // namespace ullage
