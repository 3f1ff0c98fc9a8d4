#include "launcher/unpooled_text.hpp"

#include <algorithm>
#include <filesystem>

#include <fmt/format.h>

#include "core/size_text.hpp"
#include "core/text.hpp"

namespace ullage::cli {
namespace {

using detail::Bytes;
using detail::format_size;

constexpr Bytes kLeastWorthNaming = 16 * detail::kMiB;

const PoolSummary* furthest_past_budget(const RunSummary& summary) {
  const auto most = std::max_element(summary.pools.begin(), summary.pools.end(),
                                     [](const auto& left, const auto& right) {
                                       return left.past_budget_peak < right.past_budget_peak;
                                     });
  return most != summary.pools.end() && most->past_budget_peak > 0 ? &*most : nullptr;
}

std::string name_parts(const ProcessPeak& peak) {
  const detail::MemoryUse& use = peak.use;
  const Bytes imports = std::min(peak.imports, use.anonymous);
  // A cache, such as Hugging Face's, names its files by their hash.
  const std::filesystem::path path = use.largest_file;
  const std::string file = path.has_extension() ? path.filename() : path;
  std::vector<std::pair<Bytes, std::string>> parts = {
      {use.anonymous - imports, peak.budget
                                    ? "small objects and libraries' own allocators"
                                    : "imports, small objects and libraries' own allocators"},
      {use.mapped, fmt::format("mapped files, such as {}", detail::quote(file))},
      {use.shared, "shared memory"},
      {use.code + imports, peak.budget ? "code and imports" : "code"}};
  std::sort(parts.begin(), parts.end(), std::greater<>());
  std::string text;
  for (const auto& [size, name] : parts) {
    if (size >= kLeastWorthNaming) {
      text += fmt::format("{}{} of {}", text.empty() ? "" : "; ", format_size(size), name);
    }
  }
  return text;
}

}  // namespace

std::string over_budget_line(const RunSummary& summary) {
  if (const std::optional<ProcessPeak>& peak = summary.own.furthest_over_budget) {
    return fmt::format(
        "the job passed its budget of {}: one process held about {} beyond its interpreter and "
        "libraries, and only what is in the pool can be refused",
        format_size(peak->budget.value_or(0)), format_size(peak->own()));
  }
  const PoolSummary& pool = *furthest_past_budget(summary);
  return fmt::format("the job passed its budget of {}, by up to {}",
                     format_size(pool.budget.value_or(0)), format_size(pool.past_budget_peak));
}

std::vector<std::string> describe_unpooled_memory(const RunSummary& summary) {
  std::vector<std::string> lines;
  const std::optional<ProcessPeak>& peak =
      summary.own.furthest_over_budget ? summary.own.furthest_over_budget : summary.own.largest;
  if (const std::string parts = peak ? name_parts(*peak) : ""; !parts.empty()) {
    lines.push_back(fmt::format("outside the pool, at the peak of pid {}: {}", peak->pid, parts));
  }
  if (const PoolSummary* pool = furthest_past_budget(summary); pool != nullptr && pool->budget) {
    lines.push_back(fmt::format(
        "libraries that might crash if `malloc` failed were given up to {} past the budget, "
        "outside the pool",
        format_size(pool->past_budget_peak)));
  }
  return lines;
}

}  // namespace ullage::cli
