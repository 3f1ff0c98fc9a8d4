#include "launcher/exec.hpp"

#include <unistd.h>

#ifdef __APPLE__
#include <mach-o/dyld.h>
#endif

#include <cerrno>
#include <cstdint>

#include "core/file.hpp"
#include "core/log.hpp"
#include "core/text.hpp"

namespace ullage::cli {

std::filesystem::path own_folder() {
#ifdef __APPLE__
  std::uint32_t size = 4096;
  std::vector<char> path(size);
  ::_NSGetExecutablePath(path.data(), &size);
  return std::filesystem::canonical(path.data()).parent_path();
#else
  return std::filesystem::read_symlink("/proc/self/exe").parent_path();
#endif
}

int replace_this_process(std::vector<std::string> command) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (std::string& word : command) {
    words.push_back(word.data());
  }
  words.push_back(nullptr);
  ::execvp(words.front(), words.data());
  return errno;
}

Error cannot_run(const std::string& program, int error_number) {
  const Error error = detail::system_error("cannot run " + detail::quote(program), error_number);
  const bool is_search = error_number == ENOENT && program.find('/') == std::string::npos;
  std::string message = error.what();
  if (is_search) {
    message = "cannot run " + detail::quote(program) + ": command not found";
  }
  if (program.ends_with(".py")) {
    message += "; to run a script, put `python` before it";
  }
  return {error.code(), message, error_number};
}

int fail_to_run(const Error& failed_exec) {
  detail::say(failed_exec.what());
  return failed_exec.driver_code() == ENOENT ? kExitNotFound : kExitCannotExecute;
}

}  // namespace ullage::cli
