// The hooks that put a pool under PyTorch and NumPy rely on Linux's loader, so on macOS `ullage
// run` only gives PyTorch a limit on MPS, and starts the command.

#include <algorithm>
#include <cstdlib>

#include <fmt/format.h>

#include "core/errors.hpp"
#include "core/log.hpp"
#include "core/size_text.hpp"
#include "launcher/command_line.hpp"
#include "launcher/exec.hpp"
#include "launcher/working_set.hpp"

namespace ullage::cli {
namespace {

constexpr std::string_view kNothingIsManaged =
    "on macOS `ullage run` does not manage the command's memory";

/// PyTorch refuses to start with more.
constexpr double kMostRatio = 2;

/// Below the limit by as much as PyTorch's own, so that it frees its cache in time.
constexpr double kLowWatermark = 1.4 / 1.7;

/// PyTorch counts all of the process's Metal memory against these.
Status limit_mps(std::string_view text) {
  for (const std::string_view device : {"metal:0=", "metal="}) {
    text.remove_prefix(text.starts_with(device) ? device.size() : 0);
  }
  if (text.find('=') != std::string_view::npos) {
    return usage_error("on macOS only 'metal:0' can have a budget");
  }
  const Result<detail::Bytes> whole = metal_working_set();
  const Result<detail::Bytes> budget = whole ? detail::parse_size(text, *whole) : whole;
  if (!budget) {
    return budget.error();
  }
  const double ratio =
      std::min(static_cast<double>(*budget) / static_cast<double>(*whole), kMostRatio);
  // NOLINTBEGIN(concurrency-mt-unsafe): nothing else reads the environment before the exec.
  ::setenv("PYTORCH_MPS_HIGH_WATERMARK_RATIO", fmt::format("{}", ratio).c_str(), 1);
  ::setenv("PYTORCH_MPS_LOW_WATERMARK_RATIO", fmt::format("{}", ratio * kLowWatermark).c_str(), 1);
  // NOLINTEND(concurrency-mt-unsafe)
  detail::say(fmt::format("the budget is {} for each process that uses PyTorch on MPS",
                          detail::format_size(*budget)));
  return {};
}

Status apply_on_macos(const GivenOption& given) {
  if (given.option == Option::budget) {
    return limit_mps(given.value);
  }
  // macOS has no huge pages to turn off. Ignoring any other option would mislead.
  if (given.option == Option::no_huge_pages) {
    return {};
  }
  return usage_error(fmt::format("{}; this option needs Linux", kNothingIsManaged));
}

}  // namespace

int run(const CommandLine& line) {
  for (const GivenOption& given : line.options) {
    if (const Status status = apply_on_macos(given); !status) {
      return refuse(detail::with_prefix(given.name, status.error()));
    }
  }
  detail::say(fmt::format("{}, and gives no summary", kNothingIsManaged));
  return fail_to_run(cannot_run(line.command.front(), replace_this_process(line.command)));
}

}  // namespace ullage::cli
