#include "launcher/job_environment.hpp"

#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <vector>

#include <fmt/ranges.h>

#include "adapters/pytorch/expandable_segments.hpp"
#include "core/file.hpp"
#include "core/log.hpp"
#include "core/text.hpp"
#include "launcher/exec.hpp"

// NOLINTBEGIN(concurrency-mt-unsafe): the command has one thread.

namespace ullage::cli {
namespace {

namespace fs = std::filesystem;

void set_variable(const std::string& name, const std::string& value) {
  if (::setenv(name.c_str(), value.c_str(), 1) != 0) {
    throw detail::system_error("cannot set " + name, errno);
  }
}

fs::path installed_file(const char* path_in_library_folder) {
  fs::path path = (own_folder() / ULLAGE_BIN_TO_LIB / path_in_library_folder).lexically_normal();
  if (!fs::exists(path)) {
    throw Error(ErrorCode::unavailable,
                detail::quote(path.string()) + " is missing; install ullage again");
  }
  return path;
}

/// The loader splits `LD_PRELOAD` at spaces and colons, and has no way to escape them.
std::string preloadable_path(const fs::path& hook, const fs::path& private_folder) {
  const auto is_plain = [](const fs::path& path) {
    return path.native().find_first_of(" :$") == std::string::npos;
  };
  if (is_plain(hook)) {
    return hook.string();
  }
  const fs::path link = private_folder / hook.filename();
  if (!is_plain(link)) {
    throw Error(ErrorCode::unavailable,
                "both ullage's own path and $TMPDIR have a space, colon or dollar sign, which "
                "LD_PRELOAD cannot hold; set TMPDIR to a plain path");
  }
  fs::create_symlink(hook, link);
  return link.string();
}

/// What the user has preloaded, without the hooks of a run that this one is nested in.
std::vector<std::string> users_preloads() {
  const char* variable = std::getenv("LD_PRELOAD");
  std::string text = variable != nullptr ? variable : "";
  std::replace(text.begin(), text.end(), ' ', ':');
  std::vector<std::string> preloads;
  for (const std::string_view path : detail::split(text, ':')) {
    if (!fs::path(path).filename().native().starts_with("libullage_hooks")) {
      preloads.emplace_back(path);
    }
  }
  return preloads;
}

/// This process has the same preloads, so it can look. A sanitizer keeps its place, and its blocks.
bool is_allocator(const std::string& preload) {
  void* library = ::dlopen(preload.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) {
    return false;
  }
  Dl_info home{};
  return ::dlsym(library, "__sanitizer_get_allocated_size") == nullptr &&
         ::dladdr(::dlsym(library, "malloc"), &home) != 0 &&
         ::dlopen(home.dli_fname, RTLD_LAZY | RTLD_NOLOAD) == library;
}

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
  if (probe_in_child()) {
    set_variable(detail::kPytorchSettingsVariable, detail::settings_with_expandable_segments());
  } else {
    settings.allocator = "native";
  }
}

void prepare_job_environment(const detail::RunSettings& settings) {
  const fs::path library = installed_file(ULLAGE_SONAME);

  // The hooks go just before any allocator, to pass small blocks on to it.
  std::vector<std::string> preloads = users_preloads();
  const auto allocator = std::find_if(preloads.begin(), preloads.end(), is_allocator);
  const fs::path hook =
      installed_file(allocator != preloads.end() ? ULLAGE_HOOKS_WITH_NEW : ULLAGE_HOOKS);
  preloads.insert(allocator, preloadable_path(hook, settings.folder));

  for (const auto& [name, value] : settings.to_environment()) {
    set_variable(name, value);
  }
  set_variable("LD_PRELOAD", fmt::to_string(fmt::join(preloads, ":")));
  set_variable("ULLAGE_RUN_LIBRARY", library);

  // A program that sets its own defaults for AddressSanitizer hides the hooks', which say the same.
  const char* theirs = std::getenv("ASAN_OPTIONS");
  set_variable("ASAN_OPTIONS",
               "verify_asan_link_order=0" + (theirs != nullptr ? std::string(":") + theirs : ""));
}

}  // namespace ullage::cli

// NOLINTEND(concurrency-mt-unsafe)
