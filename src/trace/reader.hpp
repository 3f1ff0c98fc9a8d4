#pragma once

#include <optional>
#include <string>

#include "core/file.hpp"
#include "trace/layout.hpp"

namespace ullage::detail::trace {

/// Reads a trace from start to end, in constant memory. It skips kinds of record, and trailing
/// fields, that it does not know.
class Reader {
 public:
  static Result<Reader> open(const std::string& path);

  /// The next record, or nothing after the last whole one.
  Result<std::optional<Record>> next();

 private:
  Reader(File file, std::string path) noexcept : file_(std::move(file)), path_(std::move(path)) {}

  /// Up to `size` unread bytes: fewer only at the end of the file.
  Result<std::string_view> peek(std::size_t size);
  void skip(std::size_t size) noexcept;

  Status read_header();
  [[nodiscard]] Error bad_format(std::string_view problem) const;
  [[nodiscard]] Error corrupt(std::string_view problem) const;

  File file_;
  std::string path_;
  std::string buffer_;
  std::size_t position_ = 0;
  Bytes offset_ = 0;
  Previous previous_;
};

}  // namespace ullage::detail::trace
