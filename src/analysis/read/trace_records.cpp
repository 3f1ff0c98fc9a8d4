#include "analysis/read/trace_records.hpp"

#include <algorithm>

#include "analysis/read/history_builder.hpp"
#include "trace/layout.hpp"

namespace ullage::detail::analysis {

std::optional<trace::Record> TraceRecords::next() {
  for (;;) {
    offset_ = input_.offset();
    const std::string_view start = input_.peek(trace::kLongestKindAndLength);
    if (start.empty() || start.front() == 0) {
      skip_padding();
      return std::nullopt;
    }
    trace::Decoder decoder{start, previous_};
    std::uint64_t kind = 0;
    std::uint64_t length = 0;
    decoder.number(kind);
    decoder.number(length);
    if (decoder.overflowed || length > trace::kLargestPayload) {
      throw BadContent{"a record's length is impossible"};
    }
    const std::size_t payload_at = start.size() - decoder.bytes.size();
    const std::string_view whole = input_.peek(payload_at + length);
    if (decoder.ran_out || whole.size() < payload_at + length) {
      was_cut_ = true;
      return std::nullopt;
    }
    decoder.bytes = whole.substr(payload_at, length);
    input_.skip(payload_at + length);
    std::optional<trace::Record> record = trace::decode_record(kind, decoder);
    if (decoder.ran_out || decoder.overflowed) {
      throw BadContent{"a record's fields do not fit its length"};
    }
    previous_ = decoder.previous;
    if (record) {
      return record;
    }
  }
}

void TraceRecords::skip_padding() {
  // A writer that was killed may have left all of a record but its kind.
  const std::string_view start = input_.peek(trace::kLongestKindAndLength);
  trace::Decoder decoder{start};
  std::uint64_t length = 0;
  decoder.number(length);
  decoder.number(length);
  const std::size_t unfinished =
      start.size() - decoder.bytes.size() + std::min<std::uint64_t>(length, trace::kLargestPayload);
  input_.skip(std::min(unfinished, input_.peek(unfinished).size()));

  // It reads on regardless, since compressed data is checked only at its end.
  for (std::string_view rest = input_.peek(1); !rest.empty(); rest = input_.peek(1)) {
    has_hole_ = has_hole_ || rest.find_first_not_of('\0') != std::string_view::npos;
    input_.skip(rest.size());
  }
}

}  // namespace ullage::detail::analysis
