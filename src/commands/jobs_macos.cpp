#include <cerrno>
#include <csignal>

#include "commands/commands.hpp"

namespace ullage::commands {

/// Here `ullage run` manages nothing, so no process has counters.
Json jobs_json(std::optional<int> /*root*/) {
  return Json::array();
}

bool is_running(int pid) {
  return ::kill(pid, 0) == 0 || errno == EPERM;
}

}  // namespace ullage::commands
