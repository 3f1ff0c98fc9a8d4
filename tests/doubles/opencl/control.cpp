#include "doubles/opencl/control.hpp"

#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <utility>

#include "doubles/opencl/call.hpp"

namespace ullage::testing::opencl_double {
namespace {

/// Aborts on a misspelt name, which would let a test pass without testing anything.
void require_function(std::string_view function) {
  driver_symbol(std::string(function).c_str());
}

void apply(Settings& settings, const std::string& key, const std::string& value) {
  if (key == "version") {
    settings.version = value;
  } else if (value.find_first_not_of("0123456789") != std::string::npos) {
    die("not a number: '" + value + "'");
  } else if (key == "total_bytes") {
    settings.total_bytes = std::stoull(value);
  } else if (key == "largest_buffer_bytes") {
    settings.largest_buffer_bytes = std::stoull(value);
  } else if (key == "amd_free_kib") {
    settings.amd_free_kib = std::stoull(value);
  } else if (key == "discrete") {
    settings.discrete = value != "0";
  } else if (key == "nvidia") {
    settings.nvidia = value != "0";
  } else {
    die("unknown setting '" + key + "'");
  }
}

[[gnu::constructor]] void configure_from_environment() {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): only a concurrent setenv could disturb it.
  if (const char* settings = std::getenv("ULLAGE_OPENCL_DOUBLE")) {
    configure(settings);
  }
}

[[gnu::destructor]] void report_untaken_violations() {
  const std::vector<std::string> violations = take_violations();
  for (const std::string& violation : violations) {
    static_cast<void>(std::fprintf(stderr, "OpenCL double: %s\n", violation.c_str()));
  }
  if (!violations.empty()) {
    static_cast<void>(std::fflush(nullptr));
    std::_Exit(EXIT_FAILURE);
  }
}

}  // namespace

void configure(std::string_view settings) {
  const std::scoped_lock lock(state().mutex);
  std::istringstream items{std::string(settings)};
  for (std::string item; std::getline(items, item, ',');) {
    apply(state().settings, item.substr(0, item.find('=')), item.substr(item.find('=') + 1));
  }
}

void fail(std::string_view function, cl_int error, int skip, int count) {
  require_function(function);
  const std::scoped_lock lock(state().mutex);
  state().functions[std::string(function)].at_call = {error, skip, count};
}

void fail_at_completion(std::string_view function, cl_int status, int skip, int count) {
  require_function(function);
  if (!function.starts_with("clEnqueue") || status >= 0) {
    die("only a command can fail at completion, and only with a negative status");
  }
  const std::scoped_lock lock(state().mutex);
  state().functions[std::string(function)].at_completion = {status, skip, count};
}

std::uint64_t calls(std::string_view function) {
  if (!function.empty()) {
    require_function(function);
  }
  const std::scoped_lock lock(state().mutex);
  std::uint64_t sum = 0;
  for (const auto& [name, entry] : state().functions) {
    sum += function.empty() || name == function ? entry.calls : 0;
  }
  return sum;
}

std::uint64_t bytes_in_use() {
  const std::scoped_lock lock(state().mutex);
  return state().used_bytes;
}

std::vector<std::string> take_violations() {
  const std::scoped_lock lock(state().mutex);
  return std::exchange(state().violations, {});
}

std::vector<std::string> leaks() {
  const std::scoped_lock lock(state().mutex);
  std::vector<std::string> lines;
  for (const auto& [number, object] : state().objects) {
    lines.push_back(object->name());
  }
  return lines;
}

}  // namespace ullage::testing::opencl_double
