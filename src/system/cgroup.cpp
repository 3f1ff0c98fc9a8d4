#include "system/cgroup.hpp"

#include <algorithm>
#include <string_view>

#include "core/file.hpp"
#include "core/text.hpp"

namespace ullage::detail {
namespace {

struct Mount {
  std::string subtree;  ///< The cgroup that appears at `point`.
  std::string point;
  bool is_v2 = false;
};

bool names_memory(std::string_view controllers) {
  const std::vector<std::string_view> names = split(controllers, ',');
  return std::find(names.begin(), names.end(), "memory") != names.end();
}

/// The mount table writes a space as `\040`.
std::string unescape(std::string_view path) {
  std::string plain;
  for (std::size_t at = 0; at < path.size(); ++at) {
    if (path[at] == '\\' && at + 3 < path.size()) {
      const auto digit = [&](std::size_t offset) { return path[at + offset] - '0'; };
      plain += static_cast<char>(digit(1) * 64 + digit(2) * 8 + digit(3));
      at += 3;
    } else {
      plain += path[at];
    }
  }
  return plain;
}

std::optional<Mount> parse_mount(std::string_view line) {
  const auto separator = line.find(" - ");
  if (separator == std::string_view::npos) {
    return std::nullopt;
  }
  const std::vector<std::string_view> place = split(line.substr(0, separator), ' ');
  const std::vector<std::string_view> kind = split(line.substr(separator + 3), ' ');
  if (place.size() < 5 || kind.size() < 2) {
    return std::nullopt;
  }
  const bool is_v2 = kind.front() == "cgroup2";
  if (!is_v2 && !(kind.front() == "cgroup" && names_memory(kind.back()))) {
    return std::nullopt;
  }
  return Mount{unescape(place[3]), unescape(place[4]), is_v2};
}

/// The process's path in one hierarchy, from lines like `4:memory:/jobs/7` and `0::/jobs/7`.
std::optional<std::string_view> own_path(std::string_view membership, bool is_v2) {
  for (const std::string_view line : split(membership, '\n')) {
    const auto first = line.find(':');
    const auto second = line.find(':', first + 1);
    if (second == std::string_view::npos) {
      continue;
    }
    const std::string_view controllers = line.substr(first + 1, second - first - 1);
    if (is_v2 ? controllers.empty() : names_memory(controllers)) {
      return line.substr(second + 1);
    }
  }
  return std::nullopt;
}

/// The folders from the mount down to the process's own. If that lies outside the mount, as it
/// can in a container, the mount is the nearest that we can see.
std::vector<std::string> folders_down_to(const Mount& mount, std::string_view path) {
  const std::vector<std::string_view> subtree = split(mount.subtree, '/');
  const std::vector<std::string_view> steps = split(path, '/');
  auto [unmatched, step] =
      std::mismatch(subtree.begin(), subtree.end(), steps.begin(), steps.end());

  std::vector<std::string> folders = {mount.point};
  for (; unmatched == subtree.end() && step != steps.end() && *step != ".."; ++step) {
    folders.push_back(folders.back() + "/" + std::string(*step));
  }
  return folders;
}

}  // namespace

MemoryCgroups::MemoryCgroups(const std::string& root) {
  const std::string membership = read_text(root + "/proc/self/cgroup").value_or("");
  const std::string mounts = read_text(root + "/proc/self/mountinfo").value_or("");
  for (const std::string_view line : split(mounts, '\n')) {
    const std::optional<Mount> mount = parse_mount(line);
    const auto path = mount ? own_path(membership, mount->is_v2) : std::nullopt;
    if (path) {
      for (const std::string& folder : folders_down_to(*mount, *path)) {
        levels_.push_back({root + folder, mount->is_v2});
      }
    }
  }
}

std::optional<ContainerMemory> MemoryCgroups::read() const {
  ContainerMemory tightest{kUnlimited, kUnlimited};
  for (const Level& level : levels_) {
    if (const std::optional<ContainerMemory> memory = read_level(level)) {
      tightest.limit = std::min(tightest.limit, memory->limit);
      tightest.available = std::min(tightest.available, memory->available);
    }
  }
  return tightest.limit == kUnlimited ? std::nullopt : std::optional(tightest);
}

std::optional<std::uint64_t> MemoryCgroups::count_kills() const {
  std::optional<std::uint64_t> kills;
  for (const Level& level : levels_) {
    const char* file = level.is_v2 ? "/memory.events" : "/memory.oom_control";
    if (const auto count = number_after(read_text(level.folder + file).value_or(""), "oom_kill")) {
      kills = count;
    }
  }
  return kills;
}

std::optional<ContainerMemory> MemoryCgroups::read_level(const Level& level) {
  const auto number = [&](const char* v2_name, const char* v1_name) {
    return read_number(level.folder + "/" + (level.is_v2 ? v2_name : v1_name));
  };
  const std::string stat = read_text(level.folder + "/memory.stat").value_or("");

  // v1 also reports the limit of ancestors that a container cannot see. Past `memory.high` a job is
  // throttled, and with no swap it stalls for good.
  const Bytes limit =
      std::min({number("memory.max", "memory.limit_in_bytes").value_or(kUnlimited),
                read_number(level.folder + "/memory.high").value_or(kUnlimited),
                number_after(stat, "hierarchical_memory_limit").value_or(kUnlimited)});
  // For no limit, v2 writes "max" and v1 a number just under 2^63.
  if (limit > kMaxSize / 2) {
    return std::nullopt;
  }

  const std::string prefix = level.is_v2 ? "" : "total_";
  const Bytes listed = number_after(stat, prefix + "inactive_file").value_or(0) +
                       number_after(stat, prefix + "active_file").value_or(0);
  // Offered pages stay on those lists after they are back in use, so only files' pages count.
  const Bytes in_files =
      excess_over(number_after(stat, level.is_v2 ? "file" : "total_cache").value_or(kUnlimited),
                  number_after(stat, prefix + "shmem").value_or(0));
  const Bytes cache =
      std::min(listed, in_files) + number_after(stat, "slab_reclaimable").value_or(0);
  const Bytes used = number("memory.current", "memory.usage_in_bytes").value_or(0);
  return ContainerMemory{limit, excess_over(limit, excess_over(used, cache))};
}

}  // namespace ullage::detail
