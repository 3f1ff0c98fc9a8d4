#include "core/log.hpp"

#include <sys/uio.h>
#include <unistd.h>

#include <array>

namespace ullage::detail {
namespace {

iovec piece(std::string_view text) noexcept {
  return {const_cast<char*>(text.data()), text.size()};
}

}  // namespace

void say(std::string_view message) noexcept {
  const std::array pieces = {piece("ullage: "), piece(message), piece("\n")};
  // If standard error is closed there is nobody to tell.
  [[maybe_unused]] const ssize_t written = ::writev(STDERR_FILENO, pieces.data(), pieces.size());
}

}  // namespace ullage::detail
