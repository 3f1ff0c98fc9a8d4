#pragma once

#include <map>

#include "backend/backend.hpp"
#include "backend/host/host_pages.hpp"

namespace ullage::detail {

enum class MoveSupport {
  none,                ///< On macOS, before Linux 5.7, and in some sandboxes.
  within_one_mapping,  ///< Before Linux 6.17.
  across_mappings,
};

/// Finds how the kernel moves pages by trying, on scratch addresses where a refusal does no harm.
MoveSupport probe_move_support() noexcept;

struct HostOptions {
  bool huge_pages = true;
  MoveSupport moves = probe_move_support();
};

/// The machine's own memory. Its vacant addresses read as zeros, and cannot be written.
///
/// Any part of a reserved range may be released. Each range keeps a readable guard page on either
/// side, because vector kernels read a few bytes past a block, and under `malloc` they can.
class HostBackend final : public Backend {
 public:
  explicit HostBackend(const HostOptions& options = {});

  [[nodiscard]] Capabilities capabilities() const noexcept override { return capabilities_; }
  [[nodiscard]] Bytes address_room() const override;
  [[nodiscard]] bool has_shared_limit() const noexcept override;

  Result<Address> reserve(Bytes size) override;
  Status release(Range range) override;
  Status commit(Range range) override;
  Status decommit(Range range) override;
  void set_trap(Range range, bool is_set) noexcept override;
  MoveOutcome move(Range from, Address to) override;

  /// Moves whole small pages, with their contents, onto committed ones. `from` stays committed.
  /// Where the kernel cannot, it copies them, and drops the source's pages as it goes.
  void move_contents(Range from, Address to) noexcept;

  [[nodiscard]] HostPages& pages() noexcept { return pages_; }

 private:
  /// Moves what can be moved, and renews the rest. Returns 0 or an `errno`.
  int move_in_runs(Range from, Address to, Range& attempted) noexcept;
  [[nodiscard]] int make_usable(Range range) noexcept;

  /// Returns how much of the front of `from` it moved, which may be nothing.
  Bytes move_front(Range from, Address to) noexcept;

  MoveSupport moves_;
  Capabilities capabilities_;
  bool has_strict_overcommit_;
  std::map<Address, Address> begins_by_end_;  ///< The reserved ranges.
  HostPages pages_;
};

}  // namespace ullage::detail
