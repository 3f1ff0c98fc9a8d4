#pragma once

#include <optional>
#include <string>

#include "core/bytes.hpp"

namespace ullage::detail::hip {

/// One of the kinds of memory that amdgpu hands out.
struct KernelPool {
  Bytes total = 0;
  Bytes free = 0;
};

/// What Linux's amdgpu driver says of one device, which is truer than what HIP says. A container or
/// WSL may show none of it.
class KernelView {
 public:
  KernelView() = default;

  /// `bus_id` is like `0000:c5:00.0`. `root` is put before every path.
  KernelView(std::string root, std::string bus_id);

  /// The processor's name, such as `gfx1151`, which `HSA_OVERRIDE_GFX_VERSION` cannot fake here.
  [[nodiscard]] std::optional<std::string> processor() const;

  /// On an APU, what the firmware took out of the machine's memory before Linux started.
  [[nodiscard]] std::optional<KernelPool> vram() const { return pool("vram"); }

  /// A cap on how much of the host's own memory the device may take.
  [[nodiscard]] std::optional<KernelPool> gtt() const { return pool("gtt"); }

 private:
  [[nodiscard]] std::optional<KernelPool> pool(const char* name) const;

  std::string root_;
  std::string bus_id_;
};

}  // namespace ullage::detail::hip
