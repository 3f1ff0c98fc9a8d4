#pragma once

#include <list>
#include <map>
#include <memory>
#include <vector>

#include "pool/arena.hpp"
#include "pool/segment_source.hpp"

namespace ullage::detail {

/// Every block's address and size, in a framework's eyes, are multiples of this.
inline constexpr Bytes kFrameworkGranule = 512;

/// An arena of whole segments, for one private pool's blocks on one stream. It is in no lane.
struct PrivateArena : Arena {
  PrivateArena(PrivatePoolId id, Stream own, bool for_large_blocks, Tier tier)
      : Arena(kPrivate, kFrameworkGranule, for_large_blocks,
              {.tier = tier, .owner = Owner::framework}),
        pool(std::move(id)),
        stream(own) {}

  const PrivatePoolId pool;
  const Stream stream;
};

/// One piece of a private pool's memory. It has a source, or else one of the pool's arenas lent it.
struct Segment {
  Range range;
  std::shared_ptr<SegmentSource> source{};
  Arena* lender = nullptr;
  Span* loan = nullptr;
  PrivateArena* arena = nullptr;
};

/// Memory that never moves and serves nobody else. That is what a graph needs, since it keeps the
/// addresses of blocks that were freed.
struct PrivatePool {
  int users = 0;
  bool lends_on_shortage = false;
  bool never_splits = false;
  bool may_serve_a_graph = false;
  std::shared_ptr<SegmentSource> source;
  std::list<PrivateArena> arenas;
};

/// A span that has just been made live, and its arena.
struct Placed {
  Arena* arena = nullptr;
  Span* span = nullptr;

  explicit operator bool() const noexcept { return span != nullptr; }
};

/// The records of a framework's private pools. `kNoPool` names the one for blocks that need plain
/// memory. It calls no source, and requires the framework's lock.
class PrivatePools {
 public:
  /// What may go back, once the device has finished with it. The sources must end with no lock
  /// held, since they may belong to an interpreter.
  struct Unused {
    std::vector<Segment> segments;
    std::vector<std::shared_ptr<SegmentSource>> sources;
  };

  /// The size of segment to add for a request that does not fit.
  static Bytes segment_size_for(Bytes requested) noexcept;

  /// The private pool that has that framework's block, or `kNoPool`.
  static PrivatePoolId pool_of(const Span& block) noexcept;

  Placed place(PrivatePoolId id, Bytes size, Stream stream);
  [[nodiscard]] Placed place_at(Range block) const;

  /// Adds a segment, and places the block that it is for at its start.
  Placed add(PrivatePoolId id, Segment segment, Bytes size, Stream stream);

  /// Removes the empty segments of the pools that have no user: of one, or of all for `kNoPool`.
  Unused remove_unused(PrivatePoolId only);

  /// One pool's live blocks, by address.
  [[nodiscard]] std::vector<const Span*> live_blocks_of(PrivatePoolId id) const;

  /// Null if no segment has that address.
  [[nodiscard]] const Segment* segment_at(Address address) const noexcept;
  [[nodiscard]] const std::map<Address, Segment>& segments() const noexcept { return segments_; }

  /// The bytes in segments that no live block uses.
  [[nodiscard]] Bytes unused_bytes() const noexcept;

  /// How often a segment has come or gone.
  [[nodiscard]] std::uint64_t changes() const noexcept { return changes_; }
  void note_change() noexcept { ++changes_; }

  template <typename Visit>
  void for_each_arena(Visit visit) const {
    for (const auto& [id, pool] : pools) {
      std::for_each(pool.arenas.begin(), pool.arenas.end(), visit);
    }
  }

  std::map<PrivatePoolId, PrivatePool> pools;

 private:
  std::map<Address, Segment> segments_;
  std::uint64_t changes_ = 0;
};

}  // namespace ullage::detail
