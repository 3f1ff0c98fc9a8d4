#pragma once

#include <string>

#include "job/counters.hpp"

namespace ullage::detail {

/// What all the processes of one job have live, in a file that they share. It tells a process when
/// the idle pages that it keeps would raise the job's peak. Thread-safe.
///
/// A process that ends leaves its bytes in the sum. They raise the peak by as much, so the
/// difference, which is all that matters, is right again by the job's next peak.
class JobAccount {
 public:
  /// With no such folder, the account is this process's alone.
  explicit JobAccount(const std::string& folder);

  void add(Bytes size) noexcept;
  void remove(Bytes size) noexcept;

  /// How much idle memory this process may keep: without limit, unless others are using its room.
  [[nodiscard]] Bytes room_for_idle_pages() const noexcept;

  /// What a fork inherits is in the sum already, as its parent's.
  void after_fork_in_child() noexcept;

 private:
  struct Sums {
    Count live;
    Count live_peak;
  };

  FileWindow window_;
  Sums alone_{};
  Sums* job_ = &alone_;
  Sums own_{};
};

}  // namespace ullage::detail
