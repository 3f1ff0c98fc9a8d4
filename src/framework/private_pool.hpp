#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <tuple>
#include <vector>

#include "core/range.hpp"
#include "framework/tensor_heap.hpp"
#include "ullage/block.hpp"

namespace ullage::detail {

/// Memory that a private pool holds, and shares out among the blocks of one stream.
struct Segment {
  Range range;
  Stream stream{};
  bool is_large = false;

  // It came from one of these.
  Block block{};
  std::shared_ptr<framework::SegmentSource> source{};
};

/// Places blocks in segments that never move and serve nobody else. That is what a graph needs,
/// since it keeps the addresses of blocks that were freed. Not thread-safe.
class PrivatePool {
 public:
  /// The size of segment to add for a request that does not fit.
  static Bytes segment_size_for(Bytes requested) noexcept;

  void add(Segment segment);

  /// The best fit among the stream's segments.
  std::optional<Address> place(Bytes requested, Stream stream);

  /// Requires that those addresses are free, and within one segment.
  void place_at(Range block);
  void free(Range block);

  /// Null if no segment has that address.
  [[nodiscard]] const Segment* segment_at(Address address) const noexcept;
  [[nodiscard]] const std::map<Address, Segment>& segments() const noexcept { return segments_; }
  [[nodiscard]] Bytes unused_bytes() const noexcept { return unused_bytes_; }
  std::vector<Segment> remove_empty_segments();

  int users = 0;
  bool lends_on_shortage = false;
  bool never_splits = false;
  bool may_serve_a_graph = false;
  std::shared_ptr<framework::SegmentSource> source;

 private:
  /// The stream, whether the segment is for large blocks, the size and the address.
  using GapKey = std::tuple<Address, bool, Bytes, Address>;

  [[nodiscard]] GapKey key_of(Range gap) const noexcept;
  void add_gap(Range gap);
  void remove_gap(Range gap) noexcept;

  std::map<Address, Segment> segments_;
  std::map<Address, Range> gaps_;
  std::set<GapKey> gaps_by_size_;
  Bytes unused_bytes_ = 0;
};

}  // namespace ullage::detail
