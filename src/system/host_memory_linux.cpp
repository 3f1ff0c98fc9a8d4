#include <algorithm>

#include "core/file.hpp"
#include "core/text.hpp"
#include "system/host_memory.hpp"

namespace ullage::detail {

std::optional<HostMemory> HostMemoryReader::read() const {
  const std::string meminfo = read_text(root_ + "/proc/meminfo").value_or("");
  const std::optional<Bytes> total_kib = number_after(meminfo, "MemTotal:");
  const std::optional<Bytes> available_kib = number_after(meminfo, "MemAvailable:");
  if (!total_kib || !available_kib) {
    return std::nullopt;
  }
  // The kernel calls offered pages available even after they are back in use.
  const auto kib = [&](const char* key) { return number_after(meminfo, key).value_or(0); };
  const Bytes offered_kib =
      excess_over(kib("Active(file):") + kib("Inactive(file):") + kib("Shmem:"),
                  kib("Cached:") + kib("Buffers:"));
  HostMemory memory{*total_kib * kKiB, excess_over(*available_kib, offered_kib) * kKiB,
                    std::nullopt};
  if (const std::optional<ContainerMemory> container = cgroups_.read()) {
    memory.available = std::min(memory.available, container->available);
    if (container->limit < memory.total) {
      memory.total = container->limit;
      memory.container_limit = container->limit;
    }
  }
  return memory;
}

}  // namespace ullage::detail
