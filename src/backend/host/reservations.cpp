#include "backend/host/reservations.hpp"

#include <algorithm>
#include <iterator>

#include "backend/host/refusal_reason.hpp"
#include "backend/host/system_memory.hpp"

namespace ullage::detail {

Result<Address> Reservations::take(Bytes size, Bytes alignment) {
  // Made first, so that nothing can fail once the addresses are taken.
  std::map<Address, Address> record = {{0, 0}};

  // The system aligns only to small pages, so take extra and cut the ends off.
  const Bytes guard = os::page_size();
  const Bytes padded = size + alignment + guard;
  Address start = 0;
  if (const int error_number = os::reserve(padded, start); error_number != 0) {
    return explain_refused_addresses(padded, error_number);
  }
  const Range kept = Range::sized(round_up(start + guard, alignment), size);
  for (const Range spare :
       {Range{start, kept.begin - guard}, Range{kept.end + guard, start + padded}}) {
    if (!spare.empty()) {
      os::release(spare);
    }
  }
  auto node = record.extract(0);
  node.key() = kept.end;
  node.mapped() = kept.begin;
  begins_by_end_.insert(std::move(node));
  return kept.begin;
}

Status Reservations::release(Range range) {
  const auto holder = begins_by_end_.upper_bound(range.begin);
  const Range whole{holder->second, holder->first};
  const Bytes guard = os::page_size();

  // A guard may serve two ranges, if one page was released between them.
  Address kept_below = holder == begins_by_end_.begin() ? 0 : std::prev(holder)->first + guard;
  kept_below = whole.begin < range.begin ? range.begin + guard : kept_below;
  const auto next = std::next(holder);
  Address kept_above = next == begins_by_end_.end() ? kUnlimited : next->second - guard;
  kept_above = range.end < whole.end ? range.end - guard : kept_above;
  const Range gone = Range{range.begin - guard, range.end + guard}.within({kept_below, kept_above});

  if (whole.begin < range.begin) {
    begins_by_end_.emplace(range.begin, whole.begin);
  }
  if (const int error_number = gone.empty() ? 0 : os::release(gone); error_number != 0) {
    if (whole.begin < range.begin) {
      begins_by_end_.erase(range.begin);
    }
    return system_error("cannot release addresses", error_number);
  }
  if (range.end < whole.end) {
    holder->second = range.end;
  } else {
    begins_by_end_.erase(holder);
  }
  return {};
}

}  // namespace ullage::detail
