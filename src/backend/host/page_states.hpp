#pragma once

#include <array>
#include <cstdint>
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

}  // namespace ullage::detail
