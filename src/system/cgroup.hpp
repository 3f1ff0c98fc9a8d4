#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/bytes.hpp"

namespace ullage::detail {

struct ContainerMemory {
  Bytes limit = 0;      ///< The lowest limit of any ancestor.
  Bytes available = 0;  ///< The least room under any of those limits, counting the kernel's caches.
};

/// The memory cgroups, v1 or v2, that the process is in, and all their visible ancestors.
class MemoryCgroups {
 public:
  /// `root` is put before every path, so that tests can supply a `/proc` and a `/sys`.
  explicit MemoryCgroups(const std::string& root = "");

  /// The current figures, or nothing if no cgroup sets a limit.
  [[nodiscard]] std::optional<ContainerMemory> read() const;

  /// How many processes the kernel has killed for memory in the innermost cgroup that counts them.
  [[nodiscard]] std::optional<std::uint64_t> count_kills() const;

 private:
  struct Level {
    std::string folder;
    bool is_v2 = false;
  };

  static std::optional<ContainerMemory> read_level(const Level& level);

  std::vector<Level> levels_;
};

}  // namespace ullage::detail
