#include "launcher/private_folder.hpp"

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <utility>

#include "core/file.hpp"

namespace ullage::cli {

namespace fs = std::filesystem;

Result<PrivateFolder> PrivateFolder::create(const std::optional<std::string>& outer) {
  std::error_code error;
  const fs::path preferred = outer ? fs::path(*outer) : fs::temp_directory_path(error);
  for (const fs::path& parent : {preferred, fs::path("/tmp"), fs::path("/dev/shm")}) {
    std::string path = parent.empty() ? "" : fs::absolute(parent / "ullage-run-XXXXXX");
    if (!path.empty() && ::mkdtemp(path.data()) != nullptr) {
      return PrivateFolder(std::move(path));
    }
  }
  return detail::system_error("cannot make a folder in $TMPDIR, /tmp or /dev/shm", errno);
}

PrivateFolder::PrivateFolder(PrivateFolder&& other) noexcept
    : path_(std::exchange(other.path_, {})) {}

PrivateFolder::~PrivateFolder() {
  if (!path_.empty()) {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }
}

}  // namespace ullage::cli
