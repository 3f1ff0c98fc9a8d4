#pragma once

#include <atomic>

#include "backend/host/mapping_limit.hpp"
#include "backend/host/page_states.hpp"

namespace ullage::detail {

/// Tells the kernel how the host's committed pages are used: which should be huge, and which it may
/// take. The kernel is called only where its advice must change.
///
/// Threads may call it at once for different large pages, but not while the back end is being
/// called. Nothing here can fail: advice that is refused costs time or memory, and no data.
class HostPages {
 public:
  HostPages(Bytes large_page, bool allows_huge_pages);

  [[nodiscard]] Bytes large_page() const noexcept { return large_page_; }
  [[nodiscard]] Bytes small_page() const noexcept { return small_page_; }

  /// Whether huge pages come only where they are asked for. If not, a block gets the same pages
  /// here as from `malloc`, and `use_small` and `use_huge` are not worth calling.
  [[nodiscard]] bool has_a_choice() const noexcept { return has_a_choice_; }

  /// Makes a block take memory only where it is written. Its contents are lost.
  void use_small(Range block) noexcept;

  /// Makes a block's pages that have never been in use take memory only where they are written.
  void use_small_if_new(Range block) noexcept;

  /// Gives a block huge pages. Its contents are lost.
  void use_huge(Range block) noexcept;

  /// Notes that others may have given the kernel advice about a block, as NumPy does.
  void forget_advice(Range block) noexcept;

  /// Notes that the program has protected or locked some pages, or given advice that lasts. It is
  /// safe in a signal's handler.
  void note_foreign_attributes() noexcept { has_foreign_attributes_ = true; }

  /// Undoes the program's protection, locks and advice on a freed block, as unmapping it would.
  void reset_attributes(Range block) const noexcept;

  /// Whether most of a range on small pages has been written.
  [[nodiscard]] static bool is_dense(Range range) noexcept;

  /// Lets the kernel take idle large pages whenever it needs them. Until it does, they can be
  /// written again with no fault.
  void offer(Range idle) noexcept;

  /// Lets the kernel take idle parts of large pages, which it splits. With `at_once` they go now.
  void offer_part(Range idle, bool at_once) noexcept;

  // For the back end.

  PageStates& states() noexcept { return states_; }
  MappingLimit& mappings() noexcept { return mappings_; }

  /// Gives newly writable addresses their first advice.
  void note_committed(Range range) noexcept;

 private:
  void advise(Range pages, PageState state) noexcept;

  Bytes large_page_;
  Bytes small_page_;
  bool wants_huge_pages_;
  bool has_a_choice_;
  std::atomic<bool> has_foreign_attributes_ = false;
  PageStates states_;
  MappingLimit mappings_;
};

}  // namespace ullage::detail
