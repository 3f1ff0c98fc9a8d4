#include "api/c_support.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include <fmt/format.h>

#include "ullage/pool.hpp"

namespace ullage::detail {
namespace {

/// It has no destructor, so that it can be used while a thread or the process exits.
struct LastError {
  std::array<char, 1024> message;
  int driver_code;
};

thread_local LastError last_error;

constexpr std::size_t kSizeField = sizeof(std::size_t);
constexpr std::size_t kLargestStruct = 4096;

Result<std::size_t> declared_size(const void* theirs, std::string_view name) {
  std::size_t size = 0;
  std::memcpy(&size, theirs, kSizeField);
  if (size < kSizeField || size > kLargestStruct || size % kSizeField != 0) {
    return Error(ErrorCode::invalid_argument,
                 fmt::format("struct_size is {}; set it to sizeof({})", size, name));
  }
  return size;
}

constexpr bool match(auto ours, auto in_c) {
  return static_cast<int>(ours) == static_cast<int>(in_c);
}

static_assert(match(ErrorCode::invalid_argument, ULLAGE_ERROR_INVALID_ARGUMENT));
static_assert(match(ErrorCode::out_of_memory, ULLAGE_ERROR_OUT_OF_MEMORY));
static_assert(match(ErrorCode::foreign_block, ULLAGE_ERROR_FOREIGN_BLOCK));
static_assert(match(ErrorCode::invalid_free, ULLAGE_ERROR_INVALID_FREE));
static_assert(match(ErrorCode::unavailable, ULLAGE_ERROR_UNAVAILABLE));
static_assert(match(ErrorCode::system, ULLAGE_ERROR_SYSTEM));
static_assert(match(ErrorCode::bad_format, ULLAGE_ERROR_BAD_FORMAT));
static_assert(match(ErrorCode::internal, ULLAGE_ERROR_INTERNAL));
static_assert(match(ErrorCode::device_lost, ULLAGE_ERROR_DEVICE_LOST));
static_assert(match(MemoryKind::device, ULLAGE_MEMORY_DEVICE));
static_assert(match(MemoryKind::pinned, ULLAGE_MEMORY_PINNED));
static_assert(match(MemoryKind::managed, ULLAGE_MEMORY_MANAGED));
static_assert(match(MemoryKind::shareable, ULLAGE_MEMORY_SHAREABLE));

}  // namespace

ullage_status fail(ErrorCode code, std::string_view message, int driver_code) noexcept {
  const std::size_t size = message.copy(last_error.message.data(), last_error.message.size() - 1);
  last_error.message[size] = '\0';
  last_error.driver_code = driver_code;
  return static_cast<ullage_status>(code);
}

const char* last_error_message() noexcept {
  return last_error.message.data();
}

int last_driver_code() noexcept {
  return last_error.driver_code;
}

Status read_growable(const void* theirs, std::span<std::byte> ours, std::string_view name) {
  const Result<std::size_t> size = declared_size(theirs, name);
  if (!size) {
    return size.error();
  }
  const std::span bytes(static_cast<const std::byte*>(theirs), *size);
  const std::size_t known = std::min(bytes.size(), ours.size());
  const std::span unknown = bytes.subspan(known);
  if (std::any_of(unknown.begin(), unknown.end(), [](std::byte b) { return b != std::byte{}; })) {
    return Error(ErrorCode::invalid_argument,
                 fmt::format("this {} sets a field that needs a newer libullage", name));
  }
  std::memcpy(ours.data(), bytes.data(), known);
  return {};
}

Status write_growable(std::span<const std::byte> ours, void* theirs, std::string_view name) {
  const Result<std::size_t> size = declared_size(theirs, name);
  if (!size) {
    return size.error();
  }
  const std::size_t filled = std::min(*size, ours.size());
  std::memset(theirs, 0, *size);
  std::memcpy(theirs, ours.data(), filled);
  std::memcpy(theirs, &filled, kSizeField);
  return {};
}

}  // namespace ullage::detail
