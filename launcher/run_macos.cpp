// The hooks that put a pool under PyTorch and NumPy rely on Linux's loader, so on macOS `ullage
// run` only gives PyTorch a limit on MPS, and starts the command.

#include <algorithm>
#include <cstdlib>

#include <fmt/format.h>

#include "commands.hpp"
#include "core/log.hpp"
#include "core/size_text.hpp"
#include "launcher/cannot_run.hpp"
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
  constexpr std::string_view kDevice = "metal:0=";
  text.remove_prefix(text.starts_with(kDevice) ? kDevice.size() : 0);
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

/// An option that cannot be honoured is refused, since ignoring it would mislead.
Option linux_only(std::string_view name, std::string_view value_name, std::string_view advice) {
  return {name, value_name, "needs Linux", [advice](const std::string& /*value*/) {
            return Status(usage_error(fmt::format("{}; {}", kNothingIsManaged, advice)));
          }};
}

std::vector<Option> unmanaged_options() {
  return {
      {"--budget", "SIZE", "the most Metal memory that PyTorch lets each process hold: 2GiB, 80%",
       limit_mps},
      linux_only("--allocator", "NAME", "PyTorch keeps its own allocator"),
      linux_only("--spill", "", "spilling needs Linux"),
      linux_only("--spill-dir", "DIR", "spilling needs Linux"),
      linux_only("--spill-limit", "SIZE", "spilling needs Linux"),
      linux_only("--summary", "FILE", "a summary needs Linux"),
      linux_only("--record", "FILE", "recording needs Linux"),
      {"--no-huge-pages", "", "changes nothing: macOS has none",
       [](const std::string& /*none*/) { return Status(); }},
  };
}

Status check_has_command(const Operands& command) {
  if (command.empty()) {
    return usage_error("the command to run is missing, as in `ullage run -- python train.py`");
  }
  return {};
}

}  // namespace

int run(Arguments arguments) {
  const std::string purpose =
      fmt::format("Runs COMMAND. Beyond a budget for PyTorch on MPS,\n{}.", kNothingIsManaged);
  const Result<Operands, int> read =
      read_command_line(arguments, {.command = "run",
                                    .synopsis = "[OPTION...] -- COMMAND...",
                                    .purpose = purpose,
                                    .options = unmanaged_options(),
                                    .check = check_has_command,
                                    .options_come_first = true});
  if (!read) {
    return read.error();
  }
  detail::say(fmt::format("{}, and gives no summary", kNothingIsManaged));
  const Error error = cannot_run(read->front(), replace_this_process(*read));
  detail::say(error.what());
  return exit_code_for(error);
}

}  // namespace ullage::cli
