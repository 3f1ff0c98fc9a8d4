#pragma once

#include <algorithm>
#include <map>

#include "core/range.hpp"

namespace ullage::testing {

/// A set of addresses, kept as simply as possible so that it can be trusted.
class RangeSet {
 public:
  using Range = detail::Range;

  [[nodiscard]] detail::Bytes size() const { return size_; }

  [[nodiscard]] detail::Bytes overlap(Range range) const {
    detail::Bytes shared = 0;
    for (auto it = begin_by_end_.upper_bound(range.begin);
         it != begin_by_end_.end() && it->second < range.end; ++it) {
      shared += range.within({it->second, it->first}).size();
    }
    return shared;
  }

  [[nodiscard]] bool covers(Range range) const { return overlap(range) == range.size(); }

  void add(Range range) {
    remove(range);
    insert(range);
  }

  void remove(Range range) {
    auto it = begin_by_end_.upper_bound(range.begin);
    while (it != begin_by_end_.end() && it->second < range.end) {
      const Range old{it->second, it->first};
      begin_by_end_.erase(it);
      size_ -= old.size();
      insert({old.begin, std::max(old.begin, range.begin)});
      insert({std::min(old.end, range.end), old.end});
      it = begin_by_end_.upper_bound(range.begin);
    }
  }

 private:
  void insert(Range range) {
    if (!range.empty()) {
      begin_by_end_[range.end] = range.begin;
      size_ += range.size();
    }
  }

  std::map<detail::Address, detail::Address> begin_by_end_;
  detail::Bytes size_ = 0;
};

}  // namespace ullage::testing
