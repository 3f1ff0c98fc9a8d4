#pragma once

#include <span>
#include <string>
#include <string_view>

#include "core/range.hpp"

namespace ullage::detail {

/// What a process's resident memory is, by the kind of mapping that holds it.
struct MemoryUse {
  Bytes pool = 0;
  Bytes anonymous = 0;  ///< Small objects, stacks, and allocators that ask the kernel themselves.
  Bytes mapped = 0;     ///< Files other than code, such as weights.
  Bytes shared = 0;     ///< Shared memory.
  Bytes code = 0;
  std::string largest_file;  ///< Of those in `mapped`.

  /// The first figure divides each page among the processes that share it, and so does the second,
  /// which has what is spilled too.
  Bytes share_outside_pool = 0;
  Bytes share_in_pool = 0;

  [[nodiscard]] Bytes data() const noexcept { return pool + anonymous + mapped + shared; }
};

/// `smaps` is the text of Linux's file of that name. `pool` has the pool's addresses.
MemoryUse classify_mappings(std::string_view smaps, std::span<const Range> pool);

}  // namespace ullage::detail
