#include <array>
#include <cstdio>
#include <exception>

#include <fmt/format.h>

#include "commands.hpp"
#include "core/log.hpp"
#include "core/text.hpp"
#include "core/version.hpp"
#include "exit_status.hpp"

namespace ullage::cli {
namespace {

struct Command {
  std::string_view name;
  std::string_view help;
  int (*main)(Arguments);
};

constexpr std::array kCommands = {
    Command{"run", "run any program on ullage's allocator, within a budget", run},
    Command{"info", "show who holds each device's memory", info},
    Command{"explain", "say why a job ran out of memory, from its error, log, trace or snapshot",
            explain},
    Command{"replay", "find the least memory that a trace or a snapshot needs", replay},
    Command{"report", "turn traces or PyTorch snapshots into one offline page", write_report},
    Command{"watch", "follow the devices and the running jobs, live", watch},
    Command{"bandwidth", "time verified copies to, from and within each device", bandwidth},
    Command{"selftest", "check ullage on this machine's devices", selftest},
    Command{"completion", "print the script that completes these commands in a shell", completion},
};

void print_help(std::FILE* out) {
  fmt::print(out, "usage: ullage COMMAND [OPTION...]\n\ncommands:\n");
  for (const Command& command : kCommands) {
    fmt::print(out, "  {:<12}{}\n", command.name, command.help);
  }
  fmt::print(out, "\n`ullage COMMAND --help` lists its options; `ullage --version` the version.\n");
}

int start_command(const std::string& name, Arguments arguments) {
  for (const Command& command : kCommands) {
    if (command.name == name) {
      return command.main(arguments);
    }
  }
  detail::say(fmt::format("there is no command {}; see `ullage --help`", detail::quote(name)));
  return kExitBadUsage;
}

int dispatch(Arguments arguments) {
  if (arguments.empty()) {
    print_help(stderr);
    return kExitBadUsage;
  }
  const std::string& name = arguments.front();
  if (name == "help" && arguments.size() > 1) {
    return start_command(arguments[1], std::array{std::string("--help")});
  }
  if (name == "--help" || name == "-h" || name == "help") {
    print_help(stdout);
    return kExitSuccess;
  }
  if (name == "--version") {
    fmt::print("ullage {}\n", detail::kVersion);
    return kExitSuccess;
  }
  return start_command(name, arguments.subspan(1));
}

}  // namespace
}  // namespace ullage::cli

int main(int argc, char** argv) {
  try {
    const std::vector<std::string> arguments(argv + 1, argv + argc);
    const int status = ullage::cli::dispatch(arguments);
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
      ullage::detail::say("cannot write to standard output");
      return ullage::cli::kExitFailure;
    }
    return status;
  } catch (const std::exception& error) {
    ullage::detail::say(error.what());
    return ullage::cli::kExitFailure;
  }
}
