#pragma once

#include <array>
#include <map>
#include <mutex>
#include <optional>
#include <set>

#include "core/bytes.hpp"

namespace ullage::detail::nvml {

using Uuid = std::array<unsigned char, 16>;

struct Usage {
  std::optional<Bytes> free;
  std::map<unsigned, std::optional<Bytes>> by_process;  ///< Those that have a context.
};

bool is_available();

/// What NVIDIA's management library says of a device, which needs no context. Thread-safe.
Usage read(const Uuid& uuid);

/// What NVML lists under this process's id. Unset if that is not listed, as in a container.
std::optional<Bytes> bytes_under_own_pid(const Usage& usage);

/// Finds this process among NVML's, which in a container have ids that we do not know. There it is
/// the only one listed, or the only one to appear since we were last seen with no context.
class OwnEntry {
 public:
  /// `has_context` held both before `usage` was read and after.
  std::optional<Bytes> bytes_in(const Usage& usage, bool has_context);

 private:
  std::mutex mutex_;
  std::set<unsigned> strangers_;
  std::optional<unsigned> id_;
};

}  // namespace ullage::detail::nvml
