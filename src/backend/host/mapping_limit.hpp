#pragma once

#include <cstdint>
#include <mutex>

namespace ullage::detail {

/// Keeps the pool from using up `vm.max_map_count`, which would break `malloc` for everyone.
///
/// Counting mappings takes milliseconds, so each count buys as many calls as cannot reach the
/// limit.
class MappingLimit {
 public:
  /// Whether a call that adds mappings is affordable. If so, it is paid for. Thread-safe.
  bool take() noexcept;

  /// Makes the next `take()` count again. For when the kernel has refused a call.
  void invalidate() noexcept { calls_until_count_ = 0; }

 private:
  void count();

  std::mutex mutex_;
  std::uint64_t calls_until_count_ = 0;
  bool scarce_ = false;
};

}  // namespace ullage::detail
