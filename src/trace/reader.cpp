#include "trace/reader.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "core/errors.hpp"
#include "core/text.hpp"
#include "trace/layout.hpp"

namespace ullage::detail::trace {
namespace {

constexpr std::size_t kReadSize = 64 * kKiB;

}  // namespace

Result<Reader> Reader::open(const std::string& path) {
  Result<File> file = File::open(path, File::Mode::read);
  if (!file) {
    return file.error();
  }
  Reader reader(std::move(*file), path);
  const Status status = reader.read_header();
  return result_of(status, std::move(reader));
}

Result<std::optional<Record>> Reader::next() {
  const std::optional<Record> end;
  for (;;) {
    const Result<std::string_view> start = peek(kLongestKindAndLength);
    if (!start) {
      return start.error();
    }
    if (start->empty() || start->front() == 0) {
      return end;
    }
    Decoder frame{*start};
    std::uint64_t kind = 0;
    std::uint64_t payload_size = 0;
    frame.number(kind);
    frame.number(payload_size);
    if (frame.overflowed || payload_size > kLargestPayload) {
      return corrupt("a record's kind or length is impossible");
    }

    const std::size_t frame_size = start->size() - frame.bytes.size();
    const Result<std::string_view> whole = peek(frame_size + payload_size);
    if (!whole) {
      return whole.error();
    }
    if (frame.ran_out || whole->size() < frame_size + payload_size) {
      return end;
    }

    Decoder decoder{whole->substr(frame_size), previous_};
    std::optional<Record> record = decode_record(kind, decoder);
    if (decoder.ran_out || decoder.overflowed) {
      return corrupt("a record's fields do not fit its length");
    }
    previous_ = decoder.previous;
    skip(whole->size());
    if (record) {
      return record;
    }
  }
}

Result<std::string_view> Reader::peek(std::size_t size) {
  if (buffer_.size() - position_ < size) {
    buffer_.erase(0, position_);
    position_ = 0;
    const std::size_t kept = buffer_.size();
    buffer_.resize(std::max(size, kReadSize));
    const Result<std::size_t> count = file_.read(std::span(buffer_).subspan(kept));
    buffer_.resize(kept + (count ? *count : 0));
    if (!count) {
      return count.error();
    }
  }
  return std::string_view(buffer_).substr(position_, size);
}

void Reader::skip(std::size_t size) noexcept {
  position_ += size;
  offset_ += size;
}

Status Reader::read_header() {
  const Result<std::string_view> bytes = peek(kHeaderSize);
  if (!bytes) {
    return bytes.error();
  }
  if (bytes->size() < kHeaderSize && kMagic.starts_with(*bytes)) {
    return bad_format(bytes->empty() ? "is empty" : "ends inside its header");
  }
  if (!bytes->starts_with(kMagic)) {
    const bool has_name = bytes->find("ULLAGE-TRACE") != std::string_view::npos;
    return bad_format(has_name ? "was damaged by being copied as text; copy it as binary"
                               : "is not a ullage trace");
  }
  if (bytes->back() != kFormatVersion) {
    return bad_format(fmt::format("has format version {}, and this ullage reads only version {}",
                                  static_cast<unsigned char>(bytes->back()), int{kFormatVersion}));
  }
  skip(kHeaderSize);
  return {};
}

Error Reader::bad_format(std::string_view problem) const {
  return {ErrorCode::bad_format, fmt::format("{} {}", quote(path_), problem)};
}

Error Reader::corrupt(std::string_view problem) const {
  return bad_format(fmt::format("is corrupt at byte {}: {}", offset_, problem));
}

}  // namespace ullage::detail::trace
