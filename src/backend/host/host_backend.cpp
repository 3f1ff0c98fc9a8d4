#include "backend/host/host_backend.hpp"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <iterator>
#include <new>
#include <optional>
#include <string>

#include <fmt/format.h>

#include "backend/host/system_memory.hpp"
#include "core/size_text.hpp"

namespace ullage::detail {
namespace {

Capabilities host_capabilities(MoveSupport moves) {
  // Some ARM kernels have 512 MiB huge pages, which are too coarse to hand around.
  constexpr Bytes kUsualHugePage = 2 * kMiB;
  constexpr Bytes kCacheLine = 64;
  return {.alignment = kCacheLine,
          .small_page = os::page_size(),
          .large_page = std::min(os::huge_page_size().value_or(kUsualHugePage), kUsualHugePage),
          .recycling_is_cheap = true,
          .moves_pages = moves != MoveSupport::none};
}

/// The longest front of `range` that lies in one of the kernel's mappings.
Range front_in_one_mapping(Range range) noexcept {
  if (os::is_one_mapping(range)) {
    return range;
  }
  const Bytes page = os::page_size();
  Bytes fits = page;
  for (Bytes too_long = range.size(); too_long - fits > page;) {
    const Bytes middle = round_down((fits + too_long) / 2, page);
    (os::is_one_mapping(Range::sized(range.begin, middle)) ? fits : too_long) = middle;
  }
  return Range::sized(range.begin, fits);
}

/// Whether two pages can be moved in one call, when they lie in one mapping or in two.
bool can_move(bool across_mappings) noexcept {
  const Bytes page = os::page_size();
  Address scratch = 0;
  if (os::reserve(4 * page, scratch) != 0) {
    return false;
  }
  const Range from = Range::sized(scratch, 2 * page);
  const Range to = Range::sized(from.end, 2 * page);

  // Neighbours with different permissions cannot share a mapping.
  const Range writable = across_mappings ? Range::sized(from.begin, page) : from;
  const bool moved = os::make_writable(writable) == 0 && os::move_pages(from, to.begin) == 0;

  os::release(from);
  // After a refusal the destination may be unmapped, and by now another thread's. If anything is
  // there, two pages of addresses are left behind rather than risk taking what is not ours.
  if (moved || os::reserve_if_unused(to) == 0) {
    os::release(to);
  }
  return moved;
}

using Reason = std::optional<std::string>;

Reason past_ulimit(const char* name, std::optional<Bytes> limit, Bytes used, Bytes size) {
  if (!limit || size <= excess_over(*limit, used)) {
    return std::nullopt;
  }
  return fmt::format("{} allows {}, and the process has {}", name, format_size(*limit),
                     format_size(used));
}

Reason past_mapping_limit() {
  const std::optional<std::uint64_t> limit = os::mapping_limit();
  if (!limit || os::mapping_count().value_or(0) + os::kMostMappingsPerCall < *limit) {
    return std::nullopt;
  }
  return fmt::format("the process has used up vm.max_map_count ({} mappings)", *limit);
}

Error refusal(Reason ulimit_reason, const char* otherwise, int error_number) {
  if (error_number != ENOMEM) {
    return system_error("cannot map memory", error_number);
  }
  const Reason reason = ulimit_reason ? std::move(ulimit_reason) : past_mapping_limit();
  return {ErrorCode::out_of_memory, reason.value_or(otherwise), error_number};
}

/// Names the limit that refused a reservation, since the kernel answers ENOMEM for every one.
Error explain_refused_addresses(Bytes size, int error_number) {
  return refusal(past_ulimit("ulimit -v", os::address_limit(), os::memory_of().addresses, size),
                 "the process has no free range that large", error_number);
}

/// Names the limit that refused a commit.
Error explain_refused_pages(Bytes size, int error_number) {
  return refusal(past_ulimit("ulimit -d", os::data_limit(), os::memory_of().writable, size),
                 "it is more than the machine can promise", error_number);
}

}  // namespace

MoveSupport probe_move_support() noexcept {
  if (!os::has_call_to_move_pages()) {
    return MoveSupport::none;
  }
  if (can_move(/*across_mappings=*/true)) {
    return MoveSupport::across_mappings;
  }
  return can_move(/*across_mappings=*/false) ? MoveSupport::within_one_mapping : MoveSupport::none;
}

HostBackend::HostBackend(const HostOptions& options)
    : moves_(options.moves),
      capabilities_(host_capabilities(options.moves)),
      has_strict_overcommit_(os::has_strict_overcommit()),
      pages_(capabilities_.large_page, options.huge_pages) {}

Bytes HostBackend::address_room() const {
  return os::address_room();
}

bool HostBackend::has_shared_limit() const noexcept {
  return has_strict_overcommit_ || os::address_limit() || os::data_limit();
}

Result<Address> HostBackend::reserve(Bytes size) {
  // Made first, so that nothing can fail once the addresses are taken.
  std::map<Address, Address> record = {{0, 0}};

  // The system aligns only to small pages, so take extra and cut the ends off.
  const Bytes guard = os::page_size();
  const Bytes alignment = capabilities_.large_page;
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

Status HostBackend::release(Range range) {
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

Status HostBackend::commit(Range range) {
  // A commit is never optional, but it counts against the mapping limit like any other call.
  pages_.mappings().take();
  if (const int error_number = make_usable(range); error_number != 0) {
    // The call may have stopped part of the way through.
    os::make_vacant(range);
    pages_.mappings().invalidate();
    return explain_refused_pages(range.size(), error_number);
  }
  return {};
}

Status HostBackend::decommit(Range range) {
  // The kernel keeps all of a huge page while any part is mapped, unless it is split first.
  const Bytes small = capabilities_.small_page;
  if (range.begin % capabilities_.large_page != 0) {
    os::offer_pages(Range::sized(range.begin, small));
  }
  if (range.end % capabilities_.large_page != 0) {
    os::offer_pages(Range::sized(range.end - small, small));
  }
  pages_.states().cover(range);
  pages_.states().set(range, PageState::mixed);
  if (pages_.mappings().take()) {
    if (os::make_vacant(range) == 0) {
      return {};
    }
    pages_.mappings().invalidate();
  }
  if (const int error_number = os::drop_pages(range); error_number != 0) {
    return system_error("cannot give pages back", error_number);
  }
  return {};
}

void HostBackend::set_trap(Range range, bool is_set) noexcept {
  os::set_readable(range, !is_set);
}

MoveOutcome HostBackend::move(Range from, Address to) {
  if (moves_ == MoveSupport::none || !pages_.mappings().take()) {
    return MoveOutcome::refused;
  }
  pages_.states().cover(Range::sized(to, from.size()));
  Range attempted;
  if (move_in_runs(from, to, attempted) == 0) {
    // Left writable, the source would cost a mapping for every move, and count in `ulimit -d`.
    if (os::make_vacant(from) != 0) {
      os::drop_pages(from);
    }
    return MoveOutcome::moved;
  }

  // A refusal opens a hole that another thread's mmap could fill, so one is the last.
  moves_ = MoveSupport::none;
  if (!attempted.empty() && os::reserve_if_unused(attempted) != 0) {
    if (attempted.begin != to) {
      os::make_vacant({to, attempted.begin});
    }
    return MoveOutcome::destination_lost;
  }
  // The source is still writable, so it gets new pages where it lost any.
  os::make_vacant(Range::sized(to, from.size()));
  return MoveOutcome::refused;
}

void HostBackend::move_contents(Range from, Address to) noexcept {
  pages_.forget_advice(Range::sized(to, from.size()));
  while (!from.empty()) {
    Bytes done = move_front(from, to);
    if (done == 0) {
      done = std::min(round_up(from.begin + 1, capabilities_.large_page), from.end) - from.begin;
      std::memcpy(to_pointer(to), to_pointer(from.begin), done);
      os::drop_pages(Range::sized(from.begin, done));
    }
    from.begin += done;
    to += done;
  }
}

Bytes HostBackend::move_front(Range from, Address to) noexcept {
  // A move is charged twice for a moment, so under a limit it could be refused.
  if (moves_ == MoveSupport::none || has_shared_limit() || !pages_.mappings().take()) {
    return 0;
  }
  // Within one mapping, a move that fails has moved nothing.
  const Range run = front_in_one_mapping(from);
  if (os::move_pages(run, to) == 0) {
    return run.size();
  }
  moves_ = MoveSupport::none;
  if (const Range target = Range::sized(to, run.size()); os::reserve_if_unused(target) == 0) {
    os::make_writable(target);
  }
  return 0;
}

int HostBackend::move_in_runs(Range from, Address to, Range& attempted) noexcept {
  PageStates& states = pages_.states();
  const Bytes page = capabilities_.large_page;
  const bool is_one_by_one = moves_ == MoveSupport::within_one_mapping;
  // Moving small pages would spread slow memory, so the destination gets new ones in their place.
  const auto is_movable = [&](Address start) {
    return (states[start] == PageState::fresh || states[start] == PageState::huge) &&
           (!is_one_by_one || os::is_one_mapping(Range::sized(start, page)));
  };
  int error_number = 0;
  states.for_each_run(from, is_movable, [&](Range run, bool is_moved) {
    const Bytes step = is_moved && is_one_by_one ? page : run.size();
    for (Address start = run.begin; error_number == 0 && start < run.end; start += step) {
      const Range target = Range::sized(to + (start - from.begin), step);
      attempted = is_moved ? target : Range{};
      if (is_moved) {
        error_number = os::move_pages(Range::sized(start, step), target.begin);
        states.set(target, PageState::huge);
      } else {
        error_number = make_usable(target);
      }
    }
  });
  return error_number;
}

int HostBackend::make_usable(Range range) noexcept {
  if (const int error_number = os::make_writable(range); error_number != 0) {
    return error_number;
  }
  try {
    pages_.states().cover(range);
  } catch (const std::bad_alloc&) {
    return ENOMEM;
  }
  pages_.note_committed(range);
  return 0;
}

}  // namespace ullage::detail
