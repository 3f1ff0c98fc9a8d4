#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "ullage/block.hpp"
#include "ullage/device.hpp"
#include "ullage/export.h"
#include "ullage/result.hpp"
#include "ullage/statistics.hpp"

namespace ullage {

namespace detail {
class DevicePool;
}  // namespace detail

/// The values match `ullage_memory_kind` in the C interface. Later releases may add more.
enum class MemoryKind {
  device = 0,     ///< The device's own.
  pinned = 1,     ///< Page-locked host memory, which the device copies fastest.
  managed = 2,    ///< One address for both the host and the device. Not on OpenCL.
  shareable = 3,  ///< Device memory that other processes and NCCL can map. CUDA only.
};

/// Where a pool puts what does not fit: the host's memory for a GPU, else a file.
struct SpillOptions {
  std::optional<std::uint64_t> limit_bytes{};  ///< The most that it may take there.

  /// For the file. Without one, `$ULLAGE_SPILL_DIR` or a temporary folder that is on a disk.
  std::optional<std::string> folder{};
};

struct PoolOptions {
  std::string device = "host";
  MemoryKind kind = MemoryKind::device;

  /// The most that the pool's pages may add up to. Without one, only the device limits them, or on
  /// Metal its recommended working set.
  std::optional<std::uint64_t> budget_bytes{};

  /// Host only. Huge pages are faster, but a block that is barely written takes more memory.
  bool huge_pages = true;

  /// GPUs only. False takes plain driver allocations, for libraries that refuse mapped memory.
  bool virtual_memory = true;

  /// Called before a request fails, with its size and with no lock held. It may free blocks, and
  /// returns whether it did. It is called again for as long as it does and the request still fails.
  std::function<bool(std::size_t)> reclaim{};

  /// For the device's own kind of memory. With it and no budget, the budget follows what the device
  /// or the container has left. The first spill is announced on standard error.
  std::optional<SpillOptions> spill{};
};

/// What another process needs to map a block: import `descriptor`, and map all `size` bytes.
struct SharedMemory {
  int descriptor = -1;  ///< Yours to close.
  std::uint64_t size = 0;
  std::uint64_t offset = 0;  ///< Where the block begins.
};

/// A shared handle to a memory pool. Every call is thread-safe.
///
/// The pool, and every block still in it, goes when its last handle does, after queued work and
/// after any `GraphMemory` that has memory in it.
class ULLAGE_API Pool {
 public:
  /// Makes a pool with its own budget.
  static Result<Pool> create(const PoolOptions& options = {});

  /// The process's one shared pool for `device`, which lasts until the process ends. Under
  /// `ullage run` the host's is the pool that tensors come from, and has the run's budget.
  static Result<Pool> of_process(std::string_view device = "host");

  // Moving copies, so that no handle is ever empty.
  Pool(const Pool&) = default;
  Pool& operator=(const Pool&) = default;
  ~Pool() = default;

  /// Allocates uninitialised memory for use on `stream`. Zero bytes give the empty block.
  ///
  /// `alignment` is a power of two, or 0 for the device's own: 64 bytes on the host, else at least
  /// 256. After an error the pool is still usable.
  [[nodiscard]] Result<Block> allocate(std::size_t bytes, Stream stream = {},
                                       std::size_t alignment = 0) const;

  /// Frees a block whose last use was queued on `stream`. A bad free is reported and ignored.
  Status deallocate(const Block& block, Stream stream = {}) const noexcept;

  /// Frees a block by its address. This form cannot notice a double free once the address has
  /// been handed out again.
  Status deallocate(void* address, Stream stream = {}) const noexcept;

  /// Says that `stream` uses the block too, so that its free also waits for the work queued there
  /// by then. Unless the stream is held, it must not be destroyed before that free.
  Status record_stream(const Block& block, Stream stream) const;

  // Transfers are queued on `stream`, and may return before they finish: until then, keep the host
  // memory alive and leave it alone. They copy the whole source, and refuse a shorter destination,
  // a freed block or an overlap.

  Status upload(std::span<const std::byte> from, const Region& to, Stream stream = {}) const;
  Status download(const Region& from, std::span<std::byte> to, Stream stream = {}) const;
  Status copy(const Region& from, const Region& to, Stream stream = {}) const;
  Status fill(const Region& region, std::byte value, Stream stream = {}) const;

  /// Copies from a block of any other pool, on a stream of this pool's device. The source must be
  /// ready in that stream's order, and may be freed as soon as this returns.
  ///
  /// Into a host pool, `stream` may be the source's instead, and the copy is waited for.
  Status copy_from(const Pool& source, const Region& from, const Region& to,
                   Stream stream = {}) const;

  /// What a kernel takes for this block: its `cl_mem` on OpenCL, its `MTLBuffer` on Metal, else its
  /// address. It is valid until the block is freed, and is not yours to release.
  [[nodiscard]] Result<void*> native_handle(const Block& block) const;

  /// Where the block begins in that handle. It is 0 except on Metal, where blocks share buffers.
  [[nodiscard]] Result<std::uint64_t> native_offset(const Block& block) const;

  /// Lets kernels on `peer` use this pool's blocks, both present and future. Before freeing one,
  /// order the freeing stream after those kernels, with `Device::record` and `Device::wait`.
  Status allow_access_from(Device peer) const;

  /// Exports a block of a `shareable` pool. The blocks around it become visible too.
  [[nodiscard]] Result<SharedMemory> share(const Block& block) const;

  /// Gives every idle page back to the device, and returns how many bytes that was. It first waits
  /// for the work that may touch them, and does nothing while a graph is being captured.
  std::uint64_t trim() const noexcept;  // NOLINT(modernize-use-nodiscard)

  [[nodiscard]] Statistics statistics() const noexcept;
  [[nodiscard]] Device device() const noexcept;

  /// Whether idle pages can go to where they are needed. If not, the pool is made of slabs.
  [[nodiscard]] bool has_virtual_memory() const noexcept;

  /// Checks all of the pool's records against each other. Its cost grows with the block count.
  Status check_invariants() const;

  /// Whether both are handles to one pool.
  friend bool operator==(const Pool&, const Pool&) = default;

 private:
  friend struct detail::HandleAccess;
  explicit Pool(std::shared_ptr<detail::DevicePool> pool) noexcept;

  std::shared_ptr<detail::DevicePool> pool_;
};

}  // namespace ullage
