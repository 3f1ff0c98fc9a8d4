#include "doubles/strict_backend.hpp"

namespace ullage::testing {
namespace {

using detail::Address;
using detail::Bytes;
using detail::MoveOutcome;

Error injected() {
  return {ErrorCode::out_of_memory, "an injected failure", 12345};
}

}  // namespace

detail::Capabilities StrictBackend::capabilities() const noexcept {
  return inner_.capabilities();
}

Result<Address> StrictBackend::reserve(Bytes size) {
  require(size > 0 && size % capabilities().large_page == 0, "reserved part of a large page");
  Result<Address> address = fails() ? injected() : inner_.reserve(size);
  if (address) {
    reserved.add(Range::sized(*address, size));
  }
  return address;
}

Status StrictBackend::release(Range range) {
  require_vacant(range, capabilities().small_page);
  Status status = fails() ? injected() : inner_.release(range);
  if (status) {
    reserved.remove(range);
  }
  return status;
}

Status StrictBackend::commit(Range range) {
  require_vacant(range, capabilities().small_page);
  Status status = fails() ? injected() : inner_.commit(range);
  if (status) {
    ++commits;
    committed.add(range);
    committed_peak = std::max(committed_peak, committed.size());
  }
  return status;
}

Status StrictBackend::decommit(Range range) {
  require_idle(range, capabilities().small_page);
  Status status = fails() ? injected() : inner_.decommit(range);
  if (status) {
    committed.remove(range);
  }
  return status;
}

MoveOutcome StrictBackend::move(Range from, Address to) {
  const Range destination = Range::sized(to, from.size());
  require_idle(from, capabilities().large_page);
  require_vacant(destination, capabilities().large_page);

  const bool is_injected = fails();
  const MoveOutcome outcome = is_injected ? failed_move : inner_.move(from, to);
  if (outcome == MoveOutcome::moved) {
    ++moves;
    committed.remove(from);
    committed.add(destination);
  } else if (outcome == MoveOutcome::destination_lost) {
    reserved.remove(destination);
    require(!is_injected || inner_.release(destination).ok(), "the destination could not be lost");
  }
  return outcome;
}

bool StrictBackend::fails() {
  return should_fail(calls++);
}

void StrictBackend::require(bool holds, const char* rule) {
  if (!holds) {
    broken_rules.emplace_back(rule);
  }
}

void StrictBackend::require_vacant(Range range, Bytes page) {
  require(!range.empty() && range.whole_pages(page) == range, "named part of a page");
  require(reserved.covers(range), "named addresses that are not reserved");
  require(committed.overlap(range) == 0, "named addresses that have pages");
}

void StrictBackend::require_idle(Range range, Bytes page) {
  require(!range.empty() && range.whole_pages(page) == range, "named part of a page");
  require(committed.covers(range), "named addresses that have no pages");
  require(in_use.overlap(range) == 0, "took pages from under a live block");
}

}  // namespace ullage::testing
