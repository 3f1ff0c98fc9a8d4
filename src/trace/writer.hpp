#pragma once

#include <string>

#include "core/file.hpp"
#include "trace/layout.hpp"

namespace ullage::detail::trace {

/// Appends records to a trace through a window shared with the file. So a record costs no system
/// call, and is in the file, whole or not at all, whenever the process is killed. Not thread-safe.
class Writer {
 public:
  /// Starts a trace at `path`, replacing any file there that no other writer has open.
  static Result<Writer> create(const std::string& path);

  /// After a failure the file still holds every earlier record.
  Status write(Record record);

  /// How much of the file is in use. Zeros follow, until `cut_padding` removes them.
  [[nodiscard]] Bytes size() const noexcept { return size_; }

 private:
  explicit Writer(File file) noexcept : file_(std::move(file)) {}

  Status append(std::string_view bytes);

  File file_;
  FileWindow window_;
  Bytes window_offset_ = 0;
  Bytes size_ = 0;
  Previous previous_;
  std::string payload_;
  std::string framed_;
};

/// Cuts a trace down to `size`, unless its writer is still running.
Status cut_padding(const std::string& path, Bytes size);

}  // namespace ullage::detail::trace
