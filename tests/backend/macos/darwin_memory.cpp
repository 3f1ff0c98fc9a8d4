// Follows XNU: a writable mapping is one memory object, which frees its pages only when the last
// part of it is unmapped. Parentheses around a name reach Linux's own call.

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "backend/macos/darwin_double.hpp"
#include "core/range.hpp"

namespace ullage::testing::darwin {
namespace {

using detail::Address;
using detail::Bytes;
using detail::Range;
using detail::to_pointer;

struct MemoryObject {
  Bytes orphaned = 0;
};

struct MapEntry {
  Range range;
  std::shared_ptr<MemoryObject> object;
};

/// The writable mappings, by their ends.
std::map<Address, MapEntry>& entries() {
  static auto& by_end = *new std::map<Address, MapEntry>;
  return by_end;
}

Range whole_pages_at(const void* start, Bytes size) {
  const Range range = Range::sized(detail::address_of(start), size);
  require(size > 0 && (range.begin | size) % kPage == 0, "a range is not whole pages of 16 KiB");
  return range;
}

bool is_present(Address page) {
  std::vector<unsigned char> states(kPage / static_cast<Bytes>((::sysconf)(_SC_PAGESIZE)));
  require((::mincore)(to_pointer(page), kPage, states.data()) == 0, "a page is not mapped");
  return states != std::vector<unsigned char>(states.size());
}

void remove_entries(Range range) {
  auto next = entries().upper_bound(range.begin);
  while (next != entries().end() && next->second.range.begin < range.end) {
    const MapEntry entry = next->second;
    next = entries().erase(next);
    const Range gone = entry.range.within(range);
    for (Address page = gone.begin; page < gone.end; page += kPage) {
      entry.object->orphaned += is_present(page) ? kPage : 0;
    }
    for (const Range kept : {Range{entry.range.begin, gone.begin}, {gone.end, entry.range.end}}) {
      if (!kept.empty()) {
        entries()[kept.end] = {kept, entry.object};
      }
    }
  }
}

/// Takes addresses at the hint if they are free, and otherwise at any multiple of the page size.
void* map_anywhere(Range hint, int protection, int flags) {
  void* start = (::mmap)(to_pointer(hint.begin), hint.size() + kPage, protection, flags, -1, 0);
  if (start == MAP_FAILED) {
    return start;
  }
  const Range taken = Range::sized(detail::address_of(start), hint.size() + kPage);
  const Range kept = Range::sized(detail::round_up(taken.begin, kPage), hint.size());
  for (const Range spare : {Range{taken.begin, kept.begin}, {kept.end, taken.end}}) {
    (::munmap)(to_pointer(spare.begin), spare.size());
  }
  return to_pointer(kept.begin);
}

void* map(Range range, int protection, int flags) {
  const bool is_refused = machine().mappings_until_refusal == 0;
  if (machine().mappings_until_refusal >= 0) {
    --machine().mappings_until_refusal;
  }
  if (is_refused) {
    errno = ENOMEM;
    return MAP_FAILED;
  }
  if ((flags & MAP_FIXED) == 0) {
    require(protection == PROT_READ, "mmap: only vacant addresses may go anywhere");
    return map_anywhere(range, protection, flags);
  }
  remove_entries(range);
  if (protection != PROT_READ) {
    entries()[range.end] = {range, std::make_shared<MemoryObject>()};
  }
  void* start = (::mmap)(to_pointer(range.begin), range.size(), protection, flags, -1, 0);
  (::madvise)(start, range.size(), MADV_NOHUGEPAGE);
  return start;
}

/// The kernel takes the pages only from an object that one entry maps.
void offer_pages(Range range) {
  for (auto next = entries().upper_bound(range.begin);
       next != entries().end() && next->second.range.begin < range.end; ++next) {
    if (next->second.object.use_count() == 1) {
      const Range part = next->second.range.within(range);
      (::madvise)(to_pointer(part.begin), part.size(), MADV_DONTNEED);
    }
  }
}

}  // namespace

Bytes orphaned_bytes() {
  std::set<const MemoryObject*> seen;
  Bytes total = 0;
  for (const auto& [end, entry] : entries()) {
    total += seen.insert(entry.object.get()).second ? entry.object->orphaned : 0;
  }
  return total;
}

}  // namespace ullage::testing::darwin

namespace darwin = ullage::testing::darwin;

long darwin_sysconf(int name) {
  return name == _SC_PAGESIZE ? static_cast<long>(darwin::kPage) : (::sysconf)(name);
}

void* darwin_mmap(void* start, size_t size, int protection, int flags, int descriptor,
                  off_t offset) {
  darwin::require(
      (flags & ~MAP_FIXED) == (MAP_PRIVATE | MAP_ANONYMOUS) && descriptor == -1 && offset == 0,
      "mmap: only private anonymous memory is played");
  return darwin::map(darwin::whole_pages_at(start, size), protection, flags);
}

int darwin_munmap(void* start, size_t size) {
  darwin::remove_entries(darwin::whole_pages_at(start, size));
  return (::munmap)(start, size);
}

int darwin_madvise(void* start, size_t size, int advice) {
  darwin::require(advice == MADV_FREE_REUSABLE, "madvise: no other advice gives pages back");
  darwin::offer_pages(darwin::whole_pages_at(start, size));
  return 0;
}

int darwin_mincore(void* start, size_t size, char* states) {
  const ullage::detail::Range range = darwin::whole_pages_at(start, size);
  const int held = darwin::machine().pages_are_compressed ? MINCORE_PAGED_OUT : MINCORE_INCORE;
  for (ullage::detail::Address page = range.begin; page < range.end; page += darwin::kPage) {
    *states++ = static_cast<char>(MINCORE_ANONYMOUS | (darwin::is_present(page) ? held : 0));
  }
  return 0;
}
