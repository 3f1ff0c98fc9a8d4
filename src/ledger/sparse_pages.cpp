#include "ledger/sparse_pages.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "backend/host/system_memory.hpp"
#include "core/file.hpp"

namespace ullage::detail {
namespace {

constexpr Bytes kPart = 4 * kKiB;
constexpr std::size_t kSamples = 16;
constexpr std::size_t kFewestSparseSamples = 3;
constexpr Bytes kLeastWorthTelling = 64 * kMiB;

/// How many of the parts at this stride hold something other than zeros. It stops at `enough`.
Bytes count_written(const File& memory, Range page, Bytes stride, Bytes enough) {
  static constexpr std::array<char, kPart> kZeros{};
  std::array<char, kPart> part{};
  Bytes written = 0;
  for (Address address = page.begin; address < page.end && written < enough; address += stride) {
    const std::size_t size = memory.read_at(address, part);
    written += std::memcmp(part.data(), kZeros.data(), size) != 0 ? 1U : 0U;
  }
  return written;
}

bool is_barely_written(const File& memory, Range page) {
  const Bytes parts = page.size() / kPart;
  // A huge page is present whole or not at all, and reading one that is absent would map it.
  for (const Address address : {page.begin, page.begin + page.size() / 2, page.end - kPart}) {
    if (!os::is_present(round_down(address, os::page_size()))) {
      return false;
    }
  }
  // Nearly every page is dense, and a glance shows it. An odd stride avoids regular layouts.
  constexpr Bytes kGlances = 8;
  if (count_written(memory, page, (parts / kGlances + 1) * kPart, kGlances / 2) == kGlances / 2) {
    return false;
  }
  // A page of nothing but zeros was most likely filled with them, and so is in use.
  const Bytes written = count_written(memory, page, kPart, parts / 2);
  return written > 0 && written < parts / 2;
}

}  // namespace

Bytes estimate_barely_written(std::span<const Range> ranges, Bytes huge_page) {
  std::vector<Address> pages;
  for (const Range range : ranges) {
    const Range whole = range.whole_pages(huge_page);
    for (Address address = whole.begin; address < whole.end; address += huge_page) {
      pages.push_back(address);
    }
  }
  const Bytes total = pages.size() * huge_page;
  if (total < kLeastWorthTelling) {
    return 0;
  }
  const Result<File> memory = File::open("/proc/self/mem", File::Mode::read);
  if (!memory) {
    return 0;
  }

  std::size_t sparse = 0;
  for (std::size_t sample = 0; sample < kSamples; ++sample) {
    // Each sample takes a different place in its share of the pages, again for regular layouts.
    const std::size_t share = pages.size() / kSamples;
    const Address page = pages[sample * pages.size() / kSamples + sample * 7 % share];
    sparse += is_barely_written(*memory, Range::sized(page, huge_page)) ? 1U : 0U;
  }
  const Bytes estimate = total / kSamples * sparse;
  return sparse >= kFewestSparseSamples && estimate >= kLeastWorthTelling ? estimate : 0;
}

}  // namespace ullage::detail
