#include "analysis/read/input.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "core/size_text.hpp"

namespace ullage::detail::analysis {

std::string Input::place(Bytes offset) const {
  return fmt::format("byte {}{}", offset, is_decompressed_ ? " of its decompressed data" : "");
}

Error Input::failure(std::string_view state, Bytes offset, std::string_view cause) const {
  return {ErrorCode::bad_format,
          fmt::format("{} {} at {}: {}", name_, state, place(offset), cause)};
}

void Input::fill(std::size_t size) {
  constexpr std::size_t kReadSize = 64 * kKiB;
  if (has_ended_) {
    return;
  }
  if (position_ > 0) {
    std::copy(buffer_.data() + position_, buffer_.data() + filled_, buffer_.data());
  }
  buffer_offset_ += position_;
  filled_ -= position_;
  position_ = 0;
  buffer_.resize(std::max({buffer_.size(), size, kReadSize}));
  while (filled_ < size && !has_ended_) {
    const std::size_t count = source_(std::span(buffer_).subspan(filled_));
    filled_ += count;
    has_ended_ = count == 0;
  }
  if (buffer_offset_ + filled_ > limit_) {
    throw failure("is too large", limit_, "the limit is " + format_size(limit_));
  }
}

}  // namespace ullage::detail::analysis
