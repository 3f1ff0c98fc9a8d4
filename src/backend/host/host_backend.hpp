#pragma once

#include <set>

#include "backend/backend.hpp"
#include "backend/host/mapping_allowance.hpp"
#include "backend/host/move_support.hpp"
#include "backend/host/touch_samples.hpp"

namespace ullage::detail {

struct HostOptions {
  bool huge_pages = true;
  bool sample_touches = false;  ///< For `barely_written()`.
  MoveSupport moves = probe_move_support();
};

/// The machine's own memory.
class HostBackend final : public Backend {
 public:
  explicit HostBackend(const HostOptions& options = {});

  [[nodiscard]] Capabilities capabilities() const noexcept override { return capabilities_; }
  [[nodiscard]] Bytes address_room() const override;
  [[nodiscard]] Bytes commit_room() const override;

  Result<Address> reserve(Bytes size) override;
  Status release(Range range) override;
  Status commit(Range range) override;
  Status decommit(Range range) override;
  MoveOutcome move(Range from, Address to) override;

  /// Roughly how much memory small pages would have saved, as things stand.
  [[nodiscard]] Bytes barely_written() const noexcept { return samples_.barely_written(); }

 private:
  /// Moves what can be moved, and renews the rest. Returns 0 or an `errno`.
  int move_in_runs(Range from, Address to, Range& attempted) noexcept;
  [[nodiscard]] int make_usable(Range range) const noexcept;
  void take_samples(Range range) noexcept;
  void note_split_edges(Range range);
  void forget_splits(Range range) noexcept;

  Capabilities capabilities_;
  HostOptions options_;
  MappingAllowance mappings_;
  TouchSamples samples_;

  /// Large pages that are samples, or were committed or decommitted in part. They are made of small
  /// pages, in several mappings, so moving one would spread slow memory and may be refused.
  std::set<Address> split_pages_;
};

}  // namespace ullage::detail
