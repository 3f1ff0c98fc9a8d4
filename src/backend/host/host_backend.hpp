#pragma once

#include <set>

#include "backend/backend.hpp"
#include "backend/host/mapping_allowance.hpp"
#include "backend/host/move_support.hpp"

namespace ullage::detail {

/// The machine's own memory.
class HostBackend final : public Backend {
 public:
  explicit HostBackend(bool huge_pages = true, MoveSupport moves = probe_move_support());

  [[nodiscard]] Capabilities capabilities() const noexcept override { return capabilities_; }
  [[nodiscard]] Bytes address_room() const override;

  Result<Address> reserve(Bytes size) override;
  Status release(Range range) override;
  Status commit(Range range) override;
  Status decommit(Range range) override;
  MoveOutcome move(Range from, Address to) override;

 private:
  /// Moves what can be moved, and renews the rest. Returns 0 or an `errno`.
  int move_in_runs(Range from, Address to, Range& attempted) noexcept;
  int make_usable(Range range) const noexcept;
  void note_split_edges(Range range);
  void forget_splits(Range range) noexcept;

  Capabilities capabilities_;
  bool huge_pages_;
  MoveSupport moves_;
  MappingAllowance mappings_;

  /// Large pages that were committed or decommitted in part. They are made of small pages, in
  /// several mappings, so moving one would spread slow memory and may be refused.
  std::set<Address> split_pages_;
};

}  // namespace ullage::detail
