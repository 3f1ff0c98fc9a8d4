#include "placement/claim.hpp"

#include <utility>

#include "placement/placement.hpp"

namespace ullage::detail {

Claim::Claim(Placement& placement, Span& span, bool has_pages) noexcept
    : placement_(&placement), span_(&span), has_pages_(has_pages) {
  span.state = SpanState::claimed;
}

Claim::Claim(Claim&& other) noexcept
    : placement_(other.placement_),
      span_(std::exchange(other.span_, nullptr)),
      has_pages_(other.has_pages_) {}

Claim& Claim::operator=(Claim&& other) noexcept {
  std::swap(placement_, other.placement_);
  std::swap(span_, other.span_);
  std::swap(has_pages_, other.has_pages_);
  return *this;
}

Claim::~Claim() {
  if (span_ == nullptr) {
    return;
  }
  if (has_pages_) {
    placement_->make_idle(*span_);
  } else {
    placement_->make_vacant(*span_);
  }
}

Claim Claim::split_front(Bytes size) {
  if (size == span_->size) {
    return std::move(*this);
  }
  placement_->spans_.reserve(1);
  return {*placement_, placement_->spans_.split_front(*span_, size), has_pages_};
}

void Claim::forget() noexcept {
  placement_->spans_.destroy(*std::exchange(span_, nullptr));
}

}  // namespace ullage::detail
