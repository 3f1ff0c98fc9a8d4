#include "backend/host/host_backend.hpp"

#include <sys/mman.h>

#include <cstring>

#include "core/file.hpp"
#include "support/child_process.hpp"
#include "support/matchers.hpp"
#include "support/system.hpp"

namespace ullage::detail {
namespace {

using testing::passes_in_child;
using testing::process_memory;
using testing::set_limit;

/// A back end with some reserved large pages.
struct HostRig {
  explicit HostRig(const HostOptions& options = {}, Bytes page_count = 16)
      : backend(options), start(backend.reserve(page_count * page).value()), count(page_count) {}
  HostRig(const HostRig&) = delete;
  HostRig& operator=(const HostRig&) = delete;
  ~HostRig() { os::release(pages(0, count)); }

  [[nodiscard]] Range pages(Bytes first, Bytes how_many) const {
    return Range::sized(start + first * page, how_many * page);
  }

  void commit_and_fill(Range range, int value = 1) {
    ASSERT_THAT(backend.commit(range), Succeeds());
    std::memset(to_pointer(range.begin), value, range.size());
  }

  HostBackend backend;
  Bytes page = backend.capabilities().large_page;
  Address start;
  Bytes count;
};

char byte_at(Address address) {
  return *static_cast<const char*>(to_pointer(address));
}

#define SKIP_WITHOUT_MOVES()                         \
  if (probe_move_support() == MoveSupport::none) {   \
    GTEST_SKIP() << "this kernel cannot move pages"; \
  }

TEST(HostBackend, DecommitGivesTheMemoryBack) {
  HostRig rig;
  EXPECT_EQ(rig.start % rig.page, 0U);
  rig.commit_and_fill(rig.pages(0, 4));
  EXPECT_EQ(os::bytes_present(rig.pages(0, 16)), 4 * rig.page);

  const Bytes small = rig.backend.capabilities().small_page;
  ASSERT_THAT(rig.backend.decommit({rig.start + small, rig.pages(3, 1).begin}), Succeeds());
  EXPECT_EQ(os::bytes_present(rig.pages(0, 16)), rig.page + small);
  EXPECT_EQ(byte_at(rig.start + small - 1), 1);
}

TEST(HostBackend, UsesHugePagesUnlessToldNotTo) {
  const std::string mode = read_text("/sys/kernel/mm/transparent_hugepage/enabled").value_or("");
  if (mode.empty() || mode.find("[never]") != std::string::npos) {
    GTEST_SKIP() << "this system has no huge pages";
  }
  for (const bool huge_pages : {true, false}) {
    HostRig rig({.huge_pages = huge_pages});
    ASSERT_THAT(rig.backend.commit(rig.pages(0, 1)), Succeeds());
    *static_cast<volatile char*>(to_pointer(rig.start)) = 1;
    EXPECT_EQ(os::bytes_present(rig.pages(0, 1)), huge_pages ? rig.page : os::page_size());
  }
}

TEST(HostBackend, MovesThePagesThemselves) {
  SKIP_WITHOUT_MOVES();
  for (const MoveSupport moves : {probe_move_support(), MoveSupport::within_one_mapping}) {
    HostRig rig({.moves = moves});
    rig.commit_and_fill(rig.pages(0, 1), 'a');
    rig.commit_and_fill(rig.pages(2, 1), 'b');
    // Out of order, so that the next move's source is two mappings.
    ASSERT_EQ(rig.backend.move(rig.pages(2, 1), rig.pages(4, 1).begin), MoveOutcome::moved);
    ASSERT_EQ(rig.backend.move(rig.pages(0, 1), rig.pages(5, 1).begin), MoveOutcome::moved);
    ASSERT_EQ(rig.backend.move(rig.pages(4, 2), rig.pages(8, 2).begin), MoveOutcome::moved);

    EXPECT_EQ(os::bytes_present(rig.pages(0, 16)), 2 * rig.page);
    EXPECT_EQ(byte_at(rig.pages(8, 1).begin), 'b');
    EXPECT_EQ(byte_at(rig.pages(9, 1).begin), 'a');
  }
}

TEST(HostBackend, RenewsASplitPageInsteadOfMovingIt) {
  SKIP_WITHOUT_MOVES();
  HostRig rig;
  rig.commit_and_fill(rig.pages(0, 3));
  const Range part = Range::sized(rig.pages(1, 1).begin, os::page_size());
  ASSERT_THAT(rig.backend.decommit(part), Succeeds());
  rig.commit_and_fill(part);

  ASSERT_EQ(rig.backend.move(rig.pages(0, 3), rig.pages(4, 3).begin), MoveOutcome::moved);
  EXPECT_EQ(os::bytes_present(rig.pages(0, 16)), 2 * rig.page);
  EXPECT_EQ(byte_at(rig.pages(5, 1).begin), 0);
  EXPECT_EQ(byte_at(rig.pages(6, 1).begin), 1);
}

TEST(HostBackend, ManyMovesLeaveFewMappings) {
  SKIP_WITHOUT_MOVES();
  SKIP_IF_SANITIZED();
  HostRig rig({}, 2001);
  rig.commit_and_fill(rig.pages(0, 1));
  const std::uint64_t before = os::mapping_count().value();
  for (Bytes page = 0; page < 2000; ++page) {
    ASSERT_EQ(rig.backend.move(rig.pages(page, 1), rig.pages(page + 1, 1).begin),
              MoveOutcome::moved);
  }
  EXPECT_LE(os::mapping_count().value(), before + 4);
}

TEST(HostBackend, ARefusedMoveLeavesTheSourceUsableAndTheDestinationTaken) {
  SKIP_WITHOUT_MOVES();
  SKIP_IF_SANITIZED();
  EXPECT_TRUE(passes_in_child([] {
    HostRig rig;
    rig.commit_and_fill(rig.pages(0, 4));
    // For a moment a move maps its pages twice, which this limit forbids.
    set_limit(RLIMIT_DATA, process_memory().writable + rig.page);

    EXPECT_NE(rig.backend.move(rig.pages(0, 4), rig.pages(8, 4).begin), MoveOutcome::moved);
    EXPECT_EQ(os::reserve_if_unused(rig.pages(8, 1)), EEXIST);
    std::memset(to_pointer(rig.start), 2, 4 * rig.page);
    EXPECT_EQ(rig.backend.move(rig.pages(0, 1), rig.pages(14, 1).begin), MoveOutcome::refused);
  }));
}

TEST(HostBackend, NamesUlimitDAndIsRefundedByDecommit) {
  SKIP_UNLESS_LINUX("ulimit -d");
  SKIP_IF_SANITIZED();
  EXPECT_TRUE(passes_in_child([] {
    HostRig rig;
    set_limit(RLIMIT_DATA, process_memory().writable + 6 * rig.page);
    rig.commit_and_fill(rig.pages(0, 4));
    const Status refused = rig.backend.commit(rig.pages(4, 4));
    ASSERT_THAT(refused, FailsWith(ErrorCode::out_of_memory, "ulimit -d"));
    EXPECT_EQ(refused.error().driver_code(), ENOMEM);

    ASSERT_THAT(rig.backend.decommit(rig.pages(0, 4)), Succeeds());
    rig.commit_and_fill(rig.pages(4, 4));
  }));
}

TEST(HostBackend, LeavesMappingsForTheRestOfTheProcess) {
  SKIP_UNLESS_LINUX("vm.max_map_count");
  SKIP_IF_SANITIZED();
  const std::uint64_t limit = os::mapping_limit().value_or(kUnlimited);
  if (limit > 100'000) {
    GTEST_SKIP() << "vm.max_map_count is too high to reach quickly";
  }
  // A hole in every other small page would take two mappings each: twice the limit.
  const Bytes small = os::page_size();
  const Bytes size = round_up(2 * limit * small, 2 * kMiB);
  HostRig rig({.huge_pages = false}, size / HostBackend().capabilities().large_page);
  rig.commit_and_fill(Range::sized(rig.start, size));
  for (Address hole = rig.start; hole < rig.start + size; hole += 2 * small) {
    ASSERT_THAT(rig.backend.decommit(Range::sized(hole, small)), Succeeds());
  }
  EXPECT_LT(os::mapping_count().value(), limit * 4 / 5);
  EXPECT_EQ(os::bytes_present(Range::sized(rig.start, size)), size / 2);
}

TEST(HostBackend, NamesTheMappingLimitWhenOthersHaveUsedItUp) {
  SKIP_UNLESS_LINUX("vm.max_map_count");
  SKIP_IF_SANITIZED();
  if (os::mapping_limit().value_or(kUnlimited) > 2'000'000) {
    GTEST_SKIP() << "vm.max_map_count is too high to reach quickly";
  }
  EXPECT_TRUE(passes_in_child([] {
    HostRig rig;
    rig.commit_and_fill(rig.pages(0, 4));
    // Neighbours with different permissions stay separate mappings.
    int permissions = PROT_READ;
    while (::mmap(nullptr, 1, permissions, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED) {
      permissions ^= PROT_READ;
    }
    EXPECT_THAT(rig.backend.commit(rig.pages(8, 1)),
                FailsWith(ErrorCode::out_of_memory, "vm.max_map_count"));
    EXPECT_THAT(rig.backend.decommit(rig.pages(1, 1)), Succeeds());
    EXPECT_EQ(os::bytes_present(rig.pages(0, 4)), 3 * rig.page);
  }));
}

TEST(HostBackend, TheBytesAroundAnyPagesCanBeRead) {
  HostRig rig({}, 4);
  const Bytes small = os::page_size();
  EXPECT_EQ(byte_at(rig.start - 1) + byte_at(rig.pages(0, 4).end), 0);
  rig.commit_and_fill(rig.pages(1, 2));
  const Range hole = Range::sized(rig.pages(2, 1).begin, small);
  ASSERT_THAT(rig.backend.decommit(hole), Succeeds());

  for (const Range vacant : {rig.pages(0, 1), hole, rig.pages(3, 1)}) {
    ASSERT_THAT(rig.backend.release(vacant), Succeeds());
  }
  EXPECT_EQ(byte_at(rig.pages(1, 1).begin - 1) + byte_at(rig.pages(2, 1).end), 0);

  // The one page of the hole guards both sides.
  ASSERT_THAT(rig.backend.decommit(rig.pages(1, 1)), Succeeds());
  ASSERT_THAT(rig.backend.release(rig.pages(1, 1)), Succeeds());
  EXPECT_EQ(byte_at(hole.end - 1), 0);
  EXPECT_EQ(os::reserve_if_unused(rig.pages(0, 2)), 0);
}

TEST(HostBackend, MovesContentsAcrossMappingsAndLeavesUntouchedPagesAbsent) {
  SKIP_WITHOUT_MOVES();
  HostRig rig({.huge_pages = false});
  ASSERT_THAT(rig.backend.commit(rig.pages(0, 16)), Succeeds());
  const Bytes small = os::page_size();
  const Range from{rig.start + small, rig.pages(4, 1).begin};
  os::use_huge_pages(Range::sized(from.begin + 7 * small, 3 * small), true);
  for (const Bytes offset : {Bytes{0}, 8 * small, from.size() - 1}) {
    *static_cast<char*>(to_pointer(from.begin + offset)) = 'x';
  }
  const Address to = rig.pages(8, 1).begin;
  rig.backend.move_contents(from, to);
  EXPECT_EQ(os::bytes_present(rig.pages(0, 16)), 3 * small);
  for (const Bytes offset : {Bytes{0}, 8 * small, from.size() - 1}) {
    EXPECT_EQ(byte_at(to + offset), 'x');
  }
}

}  // namespace
}  // namespace ullage::detail
