#pragma once

#include <optional>
#include <string>

#include "ullage/result.hpp"

namespace ullage::cli {

/// A temporary folder that only this user can enter. It is removed with its contents.
class PrivateFolder {
 public:
  static Result<PrivateFolder> create(const std::optional<std::string>& outer);

  PrivateFolder(PrivateFolder&& other) noexcept;
  PrivateFolder& operator=(PrivateFolder&&) = delete;
  ~PrivateFolder();

  [[nodiscard]] const std::string& path() const noexcept { return path_; }

 private:
  explicit PrivateFolder(std::string path) noexcept : path_(std::move(path)) {}

  std::string path_;
};

}  // namespace ullage::cli
