#include "launcher/limit_warning.hpp"

#include <fmt/format.h>

#include "backend/host/system_memory.hpp"
#include "core/log.hpp"
#include "core/size_text.hpp"

namespace ullage::cli {
namespace {

using detail::Bytes;
using detail::format_size;

/// A limit is near when less than this fraction of it is left.
constexpr Bytes kLimitPerSpareByte = 10;

std::optional<std::string> near_the_host(const detail::HostMemory& host, Bytes resident) {
  // A small job is not the one to tell about a machine that others have filled.
  if (host.available >= host.total / kLimitPerSpareByte || host.available > resident) {
    return std::nullopt;
  }
  return fmt::format("only {} of the {}'s {} is left, and the kernel kills a job that passes it",
                     format_size(host.available), host.container_limit ? "container" : "machine",
                     format_size(host.total));
}

std::optional<std::string> near_the_data_limit(std::span<const int> pids) {
  const std::optional<Bytes> limit = detail::os::data_limit();
  for (const int pid : limit ? pids : std::span<const int>()) {
    const Bytes left = detail::excess_over(*limit, detail::os::memory_of(pid).writable);
    if (left < *limit / kLimitPerSpareByte) {
      return fmt::format("only {} is left of the {} that `ulimit -d` allows", format_size(left),
                         format_size(*limit));
    }
  }
  return std::nullopt;
}

}  // namespace

void LimitWarning::look(std::span<const int> pids, Bytes resident) {
  if (has_warned_) {
    return;
  }
  const std::optional<detail::HostMemory> host = reader_.read();
  std::optional<std::string> warning = host ? near_the_host(*host, resident) : std::nullopt;
  if (!warning) {
    warning = near_the_data_limit(pids);
  }
  if (warning) {
    detail::say(*warning + ". With --spill, what does not fit goes to a disk");
    has_warned_ = true;
  }
}

}  // namespace ullage::cli
