#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "analysis/read.hpp"
#include "analysis/read/history_builder.hpp"
#include "analysis/read/limits.hpp"
#include "analysis/read/pickle.hpp"
#include "analysis/read/snapshot_records.hpp"
#include "core/text.hpp"

namespace ullage::detail::analysis {
namespace {

/// Nothing for an action that changes no memory, such as `free_requested`.
std::optional<Action> action_named(std::string_view name) {
  if (name == "alloc") {
    return Action::allocate;
  }
  if (name == "free_completed") {
    return Action::free;
  }
  if (name == "segment_alloc" || name == "segment_map") {
    return Action::reserve;
  }
  if (name == "segment_free" || name == "segment_unmap") {
    return Action::release;
  }
  return name == "oom" ? std::optional(Action::refuse) : std::nullopt;
}

/// A snapshot does not say when PyTorch's cache was emptied, but each time leaves a run of
/// releases.
std::vector<Flush> infer_flushes(const DeviceHistory& device) {
  const auto is_release = [](const Event& event) { return event.action == Action::release; };
  const auto is_reserve = [](const Event& event) { return event.action == Action::reserve; };
  const std::vector<Event>& events = device.events;

  std::vector<Flush> flushes;
  auto first = std::find_if(events.begin(), events.end(), is_release);
  while (first != events.end()) {
    const auto end = std::find_if_not(first, events.end(), is_release);
    // A request that finds the device full empties the cache itself, under its own stack.
    const auto request = std::find_if_not(end, events.end(), is_reserve);
    const bool has_request = request != events.end();
    const bool is_refused = has_request && request->action == Action::refuse;
    const bool shares_stack =
        has_request && request->action == Action::allocate && request->stack != kNoStack &&
        std::all_of(first, end, [&](const Event& event) { return event.stack == request->stack; });
    flushes.push_back(
        {static_cast<EventIndex>(first - events.begin()), is_refused || shares_stack});
    first = std::find_if(request, events.end(), is_release);
  }
  return flushes;
}

class SnapshotReader {
 public:
  explicit SnapshotReader(const Document& document) : document_(document), records_(document) {}

  [[nodiscard]] Bytes offset() const { return records_.offset(); }

  Recording read(Value top) {
    recording_.format = Format::pytorch_snapshot;
    if (top.kind() == Value::Kind::list) {
      records_.point_at(top);
      read_segments(document_.items(top));
    } else {
      read_dictionary(records_.open(top, "its outermost value"));
    }
    for (auto& [index, device] : devices_) {
      finish(device);
    }
    return std::move(recording_);
  }

 private:
  struct PartlyRead {
    explicit PartlyRead(std::uint64_t index) : builder(fmt::format("cuda:{}", index)) {}

    HistoryBuilder builder;
    Bytes final_reserved = 0;
  };

  void read_dictionary(const Fields& snapshot) {
    if (!snapshot.has(Key::segments)) {
      snapshot.fail(Key::segments, "a list");
    }
    const std::span<const Value> segments = snapshot.list(Key::segments);
    const std::span<const Value> traces = snapshot.list(Key::device_traces);
    for (std::size_t index = 0; index < traces.size(); ++index) {
      if (traces[index].kind() != Value::Kind::list) {
        snapshot.fail(Key::device_traces, "a list of lists");
      }
      records_.point_at(traces[index]);
      read_events(index, document_.items(traces[index]));
    }
    read_segments(segments);
    if (snapshot.value(Key::allocator_settings).kind() == Value::Kind::dictionary) {
      const Fields settings = records_.open(snapshot.value(Key::allocator_settings), "a setting");
      recording_.allocator_settings = settings.text(Key::configuration).substr(0, kLongestName);
    }
  }

  PartlyRead& device_at(std::uint64_t index) {
    check_count(std::min<std::uint64_t>(index, kMostDevices) + 1, kMostDevices, "devices");
    return devices_.try_emplace(index, index).first->second;
  }

  void count_records(std::size_t count) {
    record_count_ += count;
    check_count(record_count_, kMostEvents, "events and blocks");
  }

  void read_events(std::size_t device_index, std::span<const Value> events) {
    if (events.empty()) {
      return;
    }
    count_records(events.size());
    HistoryBuilder& builder = device_at(device_index).builder;
    builder.device().recorded_events = events.size();
    // Pages that are never written cost nothing, but growing would hold two copies.
    builder.device().events.reserve(events.size());
    builder.device().blocks.reserve(events.size());
    for (const Value event : events) {
      read_event(records_.open(event, "an event"), builder);
    }
  }

  void read_event(const Fields& fields, HistoryBuilder& builder) {
    const std::string_view name = fields.text(Key::action);
    if (name.empty()) {
      fields.fail(Key::action, "text");
    }
    if (name == "snapshot") {
      return;
    }
    const StreamId stream = builder.stream_for(fields.number_or(Key::stream, 0));
    const std::optional<Action> action = action_named(name);
    if (!action) {
      return;
    }
    Event event{.size = fields.number(Key::size), .stream = stream, .action = *action};
    if (fields.has(Key::time_us)) {
      recording_.has_times = true;
      event.time_ns = fields.number(Key::time_us) * 1000;
    }
    DeviceHistory& device = builder.device();
    device.is_expandable |= name == "segment_map" || name == "segment_unmap";
    if (*action == Action::refuse) {
      Refused& refused = device.refusals.emplace_back();
      refused.event = static_cast<EventIndex>(device.events.size());
      refused.device_free = document_.number(fields.value(Key::device_free));
    } else {
      event.address = fields.number(Key::addr);
    }
    event.stack = stack_of(fields);
    builder.add(event);
  }

  void read_segments(std::span<const Value> segments) {
    count_records(segments.size());
    for (const Value segment : segments) {
      read_segment(records_.open(segment, "a segment"));
    }
  }

  void read_segment(const Fields& fields) {
    const Bytes size = checked_size(fields.number(Key::total_size));
    const Range range = Range::sized(fields.number(Key::address), size);
    if (range.end < range.begin) {
      throw BadContent{"a segment runs past the last address"};
    }
    PartlyRead& device = device_at(fields.number_or(Key::device, 0));
    device.final_reserved = checked_size(device.final_reserved + size);
    HistoryBuilder& builder = device.builder;
    const StreamId stream = builder.stream_for(fields.number_or(Key::stream, 0));
    const std::span<const Value> pool = fields.list(Key::segment_pool_id);
    const auto is_set = [&](Value part) { return document_.number(part) != std::uint64_t{0}; };
    builder.device().is_expandable |= fields.number_or(Key::is_expandable, 0) != 0;
    builder.device().final_segments.push_back(
        {.range = range,
         .stream = stream,
         .is_small = fields.text(Key::segment_type) == "small",
         .is_private = pool.size() == 2 && (is_set(pool[0]) || is_set(pool[1]))});

    // Old releases give no block's address, but blocks tile their segment.
    Address address = range.begin;
    count_records(fields.list(Key::blocks).size());
    for (const Value value : fields.list(Key::blocks)) {
      const Fields block = records_.open(value, "a block");
      const Bytes block_size = block.number(Key::size);
      if (block_size > range.end - address) {
        throw BadContent{"a block runs past the end of its segment"};
      }
      if (block.text(Key::state) != "inactive") {
        builder.add_final_block(read_live_block(block, address, stream));
      }
      address += block_size;
    }
  }

  Allocation read_live_block(const Fields& fields, Address address, StreamId stream) {
    Allocation block{.address = address, .size = fields.number(Key::size), .stream = stream};
    const Bytes whole = block.size;
    if (const std::span<const Value> history = fields.list(Key::history); !history.empty()) {
      const Fields latest = records_.open(history.front(), "a block's history");
      block.size = latest.number_or(Key::real_size, block.size);
      block.stack = stack_of(latest);
    } else {
      block.stack = stack_of(fields);
    }
    block.size = fields.number_or(Key::requested_size, block.size);
    if (block.size > whole) {
      throw BadContent{"a block is smaller than what was asked of it"};
    }
    return block;
  }

  StackId stack_of(const Fields& fields) {
    const std::span<const Value> frames = fields.list(Key::frames);
    if (frames.empty()) {
      return kNoStack;
    }
    const auto [entry, is_new] = stacks_.try_emplace(frames.data(), kNoStack);
    if (is_new) {
      std::vector<FrameId> ids;
      for (const Value frame : frames.first(std::min(frames.size(), kDeepestStack))) {
        ids.push_back(frame_of(frame));
      }
      entry->second = recording_.stacks.add_stack(ids);
    }
    return entry->second;
  }

  FrameId frame_of(Value value) {
    const bool is_dictionary = value.kind() == Value::Kind::dictionary;
    if (const auto known = frames_.find(value.index()); is_dictionary && known != frames_.end()) {
      return known->second;
    }
    const Fields fields = records_.open(value, "a frame");
    const FrameId id = add_checked_frame(recording_.stacks, fields.text(Key::filename),
                                         fields.number_or(Key::line, 0), fields.text(Key::name));
    // Some writers share no frames, and then remembering each would only cost memory.
    if (frames_.size() < 4 * recording_.stacks.frame_count()) {
      frames_.emplace(value.index(), id);
    }
    return id;
  }

  void finish(PartlyRead& partly_read) {
    HistoryBuilder& builder = partly_read.builder;
    builder.expect_no_more_blocks();
    DeviceHistory device = builder.finish(partly_read.final_reserved, recording_.warnings);
    device.final_segments = segments_after(device, device.events.size());
    device.allocator_settings = recording_.allocator_settings;
    device.flushes = infer_flushes(device);
    recording_.devices.push_back(std::move(device));
  }

  const Document& document_;
  SnapshotRecords records_;
  Recording recording_;
  std::map<std::uint64_t, PartlyRead> devices_;
  std::size_t record_count_ = 0;
  std::unordered_map<const Value*, StackId> stacks_;
  std::unordered_map<std::uint32_t, FrameId> frames_;
};

/// A snapshot's times are those of the wall clock.
void start_times_at_zero(Recording& recording) {
  std::uint64_t first = std::numeric_limits<std::uint64_t>::max();
  for (const DeviceHistory& device : recording.devices) {
    for (const Event& event : device.events) {
      first = event.time_ns != 0 ? std::min(first, event.time_ns) : first;
    }
  }
  for (DeviceHistory& device : recording.devices) {
    for (Event& event : device.events) {
      event.time_ns = excess_over(event.time_ns, first);
    }
  }
  recording.start_unix_ns = first != std::numeric_limits<std::uint64_t>::max() ? first : 0;
}

}  // namespace

Recording read_snapshot(Input& input) {
  Document document;
  const Value top = read_pickle(input, document);
  // Compressed data is checked only at its end.
  const bool has_more = !input.peek(1).empty();

  SnapshotReader reader(document);
  try {
    Recording recording = reader.read(top);
    start_times_at_zero(recording);
    if (has_more) {
      recording.warnings.push_back(fmt::format("only its first pickle was read, which ends at {}",
                                               input.place(input.offset())));
    }
    return recording;
  } catch (const BadContent& bad) {
    throw input.failure("is not a valid memory snapshot", reader.offset(), bad.cause);
  }
}

}  // namespace ullage::detail::analysis
