// `ullage run` as it is on macOS. It makes no call that Linux lacks.

#include <cstdlib>

#include <gtest/gtest.h>

#include "launcher/command_line.hpp"
#include "launcher/working_set.hpp"

namespace ullage::cli {

Result<detail::Bytes> metal_working_set() {
  return 16 * detail::kGiB;
}

namespace {

using ::testing::ExitedWithCode;

[[noreturn]] void run_and_exit(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), "run");
  std::vector<char*> words;
  words.reserve(arguments.size());
  for (std::string& argument : arguments) {
    words.push_back(argument.data());
  }
  const Result<CommandLine> line = read_command_line(words);
  std::_Exit(line ? run(*line) : refuse(line.error()));
}

TEST(MacosRunDeathTest, SaysThatItManagesNothingAndBecomesTheCommand) {
  EXPECT_EXIT(run_and_exit({"--no-huge-pages", "--", "sh", "-c", "echo $0 >&2; exit 42", "--a b"}),
              ExitedWithCode(42), "does not manage the command's memory.*\n--a b\n");
}

TEST(MacosRunDeathTest, RefusesWhatItCannotDoBeforeTheCommandStarts) {
  for (const std::string option : {"--allocator", "--record", "--summary"}) {
    EXPECT_EXIT(run_and_exit({option, "1GiB", "--", "true"}), ExitedWithCode(2),
                option + ": on macOS `ullage run` does not manage");
  }
}

TEST(MacosRunDeathTest, GivesPyTorchTheBudgetAsAFractionOfTheWorkingSet) {
  const std::string show =
      "echo $PYTORCH_MPS_HIGH_WATERMARK_RATIO $PYTORCH_MPS_LOW_WATERMARK_RATIO >&2";
  for (const std::string budget : {"4GiB", "25%", "metal:0=4GiB", "metal=4GiB"}) {
    EXPECT_EXIT(run_and_exit({"--budget", budget, "sh", "-c", show}), ExitedWithCode(0),
                "\n0.25 0.205");
  }
  EXPECT_EXIT(run_and_exit({"--budget", "1TiB", "sh", "-c", show}), ExitedWithCode(0), "\n2 1.64");
  EXPECT_EXIT(run_and_exit({"--budget", "host=1GiB", "true"}), ExitedWithCode(2), "only 'metal:0'");
}

TEST(MacosRunDeathTest, NamesACommandThatIsMissingOrCannotRun) {
  EXPECT_EXIT(run_and_exit({"--"}), ExitedWithCode(2), "command to run is missing");
  EXPECT_EXIT(run_and_exit({"no-such-program"}), ExitedWithCode(127), "command not found");
  EXPECT_EXIT(run_and_exit({"/"}), ExitedWithCode(126), "cannot run '/'");
}

}  // namespace
}  // namespace ullage::cli
