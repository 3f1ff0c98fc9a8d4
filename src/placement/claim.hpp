#pragma once

#include "placement/span.hpp"

namespace ullage::detail {

class Placement;

/// Free addresses, set aside while their pages change. When the claim ends they return to their
/// placement as idle or vacant, so the records stay true whatever fails along the way.
class Claim {
 public:
  Claim(Claim&& other) noexcept;
  Claim& operator=(Claim&& other) noexcept;
  ~Claim();

  [[nodiscard]] Range range() const noexcept { return span_->range(); }
  [[nodiscard]] bool has_pages() const noexcept { return has_pages_; }
  void set_has_pages(bool has_pages) noexcept { has_pages_ = has_pages; }

  /// Whether the claim has not ended, or been moved or split away.
  [[nodiscard]] bool is_held() const noexcept { return span_ != nullptr; }

  /// Moves the first `size` bytes, which may be all of them, into a claim of their own.
  Claim split_front(Bytes size);

  /// Ends the claim, and removes its addresses from the placement for good.
  void forget() noexcept;

 private:
  friend class Placement;
  Claim(Placement& placement, Span& span, bool has_pages) noexcept;

  Placement* placement_;
  Span* span_;
  bool has_pages_;
};

}  // namespace ullage::detail
