#pragma once

#include <vector>

#include "pool/pool_state.hpp"

namespace ullage::detail {

/// The steps by which a tag's blocks lose their pages and get new ones.
///
/// A pause is `freeze` and then `withdraw`, and a resume is `restore` and then `thaw`. In between,
/// the caller copies the contents with no lock held. `thaw` also cancels a pause, and `withdraw` a
/// resume. One goes on at a time, and only with virtual memory.
///
/// A paused arena's placement is left as it was, and `Arena::mapped` says what really has pages.
class PauseSteps {
 public:
  explicit PauseSteps(PoolState& state) noexcept : state_(state) {}

  /// Whether a pause or a resume of that tag could have anything to do here.
  [[nodiscard]] bool has_tag(Tag tag) const noexcept;

  /// Keeps new blocks out of the tag's arenas, and gives the ranges that its blocks fill.
  std::vector<Range> freeze(Tag tag);

  /// Returns how many bytes went back. Queued work may touch the pages unless `may_unmap`.
  Bytes withdraw(Tag tag, bool may_unmap) noexcept;

  /// Gives the tag's blocks pages again, all or none, and gives the ranges that they fill.
  Result<std::vector<Range>, Refusal> restore(Tag tag);
  void thaw(Tag tag) noexcept;

  /// Requires a live block.
  [[nodiscard]] bool is_paused(const Block& block) const noexcept;
  [[nodiscard]] Bytes paused_bytes(Tag tag) const;

  /// The paused tags whose blocks have all been freed.
  [[nodiscard]] std::vector<Tag> abandoned_tags() const;

 private:
  Result<std::vector<Range>, Refusal> try_to_restore(Tag tag, Bytes size);
  std::optional<Shortage> restore_pages(const ArenaList& paused);

  PoolState& state_;
};

}  // namespace ullage::detail
