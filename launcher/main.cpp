// The native `ullage`. It runs jobs by itself, with no Python, and hands every other command to the
// Python front.

#include <cstdio>
#include <cstdlib>
#include <exception>
#include <filesystem>

#include <fmt/format.h>

#include "core/log.hpp"
#include "core/version.hpp"
#include "launcher/command_line.hpp"
#include "launcher/exec.hpp"

// NOLINTBEGIN(concurrency-mt-unsafe): the launcher has one thread.

namespace ullage::cli {
namespace {

/// pip's `ullage` names its own Python in this variable, which is for the launcher alone.
constexpr const char* kPythonVariable = "ULLAGE_FRONT_PYTHON";

/// Replaces this process with the front. Where there is none, says `otherwise` and returns.
int hand_to_front(std::span<char*> words, const std::string& otherwise) {
  const char* named = std::getenv(kPythonVariable);
  const std::string python = named != nullptr && *named != '\0' ? named : ULLAGE_DEFAULT_PYTHON;
  const auto script = own_folder() / ULLAGE_BIN_TO_LIB / "ullage" / "start_front.py";
  std::vector<std::string> command = {python, script.lexically_normal(), otherwise};
  command.insert(command.end(), words.begin(), words.end());
  const Error error = cannot_run(python, replace_this_process(command));
  detail::say(fmt::format("{} ({})", otherwise, error.what()));
  return kExitBadUsage;
}

int dispatch(std::span<char*> words) {
  const std::string_view name = words.empty() ? "" : words.front();
  if (name == "--version") {
    fmt::print("ullage {}\n", detail::kVersion);
    if (std::fflush(stdout) != 0) {
      throw Error(ErrorCode::system, "cannot write to standard output");
    }
    return EXIT_SUCCESS;
  }
  if (name != "run") {
    return hand_to_front(words,
                         "every command but `run` needs the Python package; install it with "
                         "`pip install .` in ullage's source");
  }
  const Result<CommandLine> line = read_command_line(words);
  if (!line) {
    const bool is_for_front = line.error().code() == ErrorCode::unavailable;
    return is_for_front ? hand_to_front(words, line.error().what()) : refuse(line.error());
  }
  ::unsetenv(kPythonVariable);
  return run(*line);
}

}  // namespace
}  // namespace ullage::cli

// NOLINTEND(concurrency-mt-unsafe)

int main(int argc, char** argv) {
  try {
    return ullage::cli::dispatch({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    ullage::detail::say(error.what());
    return ullage::cli::kExitFailure;
  }
}
