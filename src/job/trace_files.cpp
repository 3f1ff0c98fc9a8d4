#include "job/trace_files.hpp"

#include <filesystem>

#include "trace/reader.hpp"

namespace ullage::detail {

std::optional<trace::Process> process_in_trace(const std::string& path) {
  Result<trace::Reader> reader = trace::Reader::open(path);
  const Result<std::optional<trace::Record>> first = reader ? reader->next() : reader.error();
  const auto* process = first && *first ? std::get_if<trace::Process>(&**first) : nullptr;
  return process != nullptr ? std::optional(*process) : std::nullopt;
}

bool set_trace_aside(const std::string& path) {
  const Result<File> file = File::open(path, File::Mode::update);
  if (file && !file->try_lock()) {
    return false;
  }
  if (process_in_trace(path)) {
    std::error_code ignored;
    const std::filesystem::path real = std::filesystem::canonical(path, ignored);
    std::filesystem::rename(real, real.string() + ".old", ignored);
  }
  return true;
}

}  // namespace ullage::detail
