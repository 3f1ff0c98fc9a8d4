#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "trace/records.hpp"

/// The byte layout, stated once for both the writer and the reader.
namespace ullage::detail::trace {

/// As in PNG, the odd bytes show up a file that was copied as text.
inline constexpr std::string_view kMagic = "\x89ULLAGE-TRACE\r\n\x1a\n";
inline constexpr char kFormatVersion = 1;
inline constexpr std::size_t kHeaderSize = kMagic.size() + 1;
inline constexpr std::size_t kLargestPayload = kMiB;

inline std::string header() {
  return std::string(kMagic) + kFormatVersion;
}

/// What times and addresses are stored as differences from.
struct Previous {
  std::uint64_t time_ns = 0;
  Address address = 0;
};

// Each overload of `fields` lists a record's fields, in order, to an encoder or a decoder.

void fields(auto& coder, Process& record) {
  coder.number(record.pid);
  coder.number(record.parent_pid);
  coder.number(record.start_unix_ns);
  coder.text(record.writer_version);
  coder.last_number(record.rank);
}

void fields(auto& coder, Device& record) {
  coder.number(record.id);
  coder.text(record.name);
  coder.number(record.budget);
  coder.number(record.inherited_live);
}

void fields(auto& coder, StreamName& record) {
  coder.number(record.id);
  coder.number(record.handle);
}

void fields(auto& coder, Tag& record) {
  coder.number(record.id);
  coder.text(record.name);
}

void fields(auto& coder, CallSite& record) {
  coder.number(record.id);
  coder.number(record.caller);
  coder.text(record.file);
  coder.number(record.line);
  coder.text(record.function);
}

void fields(auto& coder, Context& context) {
  coder.time(context.time_ns);
  coder.number(context.device);
  coder.number(context.stream);
  coder.number(context.tag);
  coder.number(context.site);
}

void fields(auto& coder, Allocate& record) {
  fields(coder, record.context);
  coder.address(record.address);
  coder.number(record.size);
}

void fields(auto& coder, Free& record) {
  fields(coder, record.context);
  coder.address(record.address);
  coder.number(record.size);
}

void fields(auto& coder, Resident& record) {
  fields(coder, record.context);
  coder.number(record.size);
}

void fields(auto& coder, Refuse& record) {
  fields(coder, record.context);
  coder.number(record.size);
  coder.text(record.cause);
}

void fields(auto& coder, Spill& record) {
  fields(coder, record.context);
  coder.address(record.address);
  coder.number(record.size);
}

void fields(auto& coder, Pause& record) {
  fields(coder, record.context);
  coder.number(record.is_paused);
}

}  // namespace ullage::detail::trace
