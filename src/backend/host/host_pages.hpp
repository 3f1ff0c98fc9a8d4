#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <unordered_map>

#include "core/range.hpp"

namespace ullage::detail {

/// What the kernel has been told about one large page of addresses.
enum class PageState : std::uint8_t {
  fresh,  ///< Advised to be a huge page, and not used since it was committed.
  huge,   ///< Advised to be a huge page, and in use.
  small,  ///< Advised to have small pages.
  mixed,  ///< Its parts may differ.
};

/// The state of each large page in a back end's addresses. Threads may work on different pages at
/// once, but not during `cover`.
class PageStates {
 public:
  explicit PageStates(Bytes large_page) noexcept : page_(large_page) {}

  /// Makes room for the states of these addresses. Call it before any other use of them.
  void cover(Range range) {
    for (Address index = range.begin / page_ / kGroup; index <= range.end / page_ / kGroup;
         ++index) {
      groups_.try_emplace(index);
    }
  }

  PageState& operator[](Address address) noexcept {
    return groups_.find(address / page_ / kGroup)->second[address / page_ % kGroup];
  }

  /// Sets the state of the pages that lie wholly in `range`. Those that lie partly in it are mixed.
  void set(Range range, PageState state) noexcept {
    for (Address page = round_down(range.begin, page_); page < range.end; page += page_) {
      const bool is_whole = range.begin <= page && page + page_ <= range.end;
      (*this)[page] = is_whole ? state : PageState::mixed;
    }
  }

  /// Calls `visit(run, key)` for each longest run of whole pages that have the same `key_of(page)`.
  template <typename KeyOf, typename Visit>
  void for_each_run(Range pages, KeyOf key_of, Visit visit) const {
    if (pages.empty()) {
      return;
    }
    Address begin = pages.begin;
    auto key = key_of(begin);
    for (Address page = begin + page_; page < pages.end; page += page_) {
      if (const auto next = key_of(page); next != key) {
        visit(Range{begin, page}, key);
        begin = page;
        key = next;
      }
    }
    visit(Range{begin, pages.end}, key);
  }

 private:
  static constexpr std::size_t kGroup = 512;

  Bytes page_;
  std::unordered_map<Address, std::array<PageState, kGroup>> groups_;
};

/// Keeps the pool from using up `vm.max_map_count`, which would break `malloc` for everyone.
///
/// Counting mappings takes milliseconds, so each count buys as many calls as cannot reach the
/// limit.
class MappingLimit {
 public:
  /// Whether a call that adds mappings is affordable. If so, it is paid for. Thread-safe.
  bool take() noexcept;

  /// Makes the next `take()` count again. For when the kernel has refused a call.
  void invalidate() noexcept { calls_until_count_ = 0; }

 private:
  void count();

  std::mutex mutex_;
  std::uint64_t calls_until_count_ = 0;
  bool scarce_ = false;
};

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

/// Zeroes a block of private memory that begins on a page, and brings in no whole page that was not
/// there. It is not for a file's pages, which keep their contents when they are dropped.
void zero_fill(Range block) noexcept;

}  // namespace ullage::detail
