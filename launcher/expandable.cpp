#include "launcher/expandable.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>

#include "adapters/pytorch/expandable_segments.hpp"
#include "core/log.hpp"

namespace ullage::cli {
namespace {

void say_not_expandable(const std::string& reason) {
  detail::say("going on without expandable segments: " + reason);
}

/// A child does the probing, since this process would keep the driver for as long as the job runs.
bool probe_in_child() {
  const pid_t child = ::fork();
  if (child == 0) {
    const Status status = detail::probe_expandable_segments();
    if (!status) {
      say_not_expandable(status.error().what());
    }
    std::_Exit(status ? EXIT_SUCCESS : EXIT_FAILURE);
  }
  int ending = 0;
  if (child < 0 || ::waitpid(child, &ending, 0) != child || !WIFEXITED(ending)) {
    say_not_expandable("the process that tries them did not finish");
    return false;
  }
  return WEXITSTATUS(ending) == EXIT_SUCCESS;
}

}  // namespace

void try_expandable_segments(detail::RunSettings& settings) {
  if (!probe_in_child()) {
    settings.allocator = "native";
    return;
  }
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the command has one thread.
  ::setenv(detail::kPytorchSettingsVariable, detail::settings_with_expandable_segments().c_str(),
           1);
}

}  // namespace ullage::cli
