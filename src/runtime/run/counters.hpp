#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <vector>

#include "core/file.hpp"

namespace ullage::detail {

/// One process's figures for its host pool. They live in a mapped file, so that `ullage run` can
/// read them at any time, even after `_exit` or a kill. Both sides are always the same version.
struct Counters {
  using Count = std::atomic<std::uint64_t>;

  Count start_ns;  ///< On the machine's monotonic clock.
  Count pid;
  Count rank_plus_one;  ///< 0: none.
  Count is_forked;
  Count inherited_resident;
  Count live;
  Count live_peak;
  Count resident;
  Count resident_peak;
  Count allocations;
  Count refusals;
  Count barely_written;
  Count outside_peak;  ///< Of this process alone.
  Count has_first_trace;
  Count trace_size;  ///< 0: no trace.
  Count trace_is_incomplete;
};

/// A file of `Counters`, named after its process.
class CounterFile {
 public:
  /// Makes the calling process's file in `folder`, with every count at 0.
  static Result<CounterFile> create(const std::string& folder);

  /// Opens the file of that name in `folder`.
  static Result<CounterFile> open(const std::string& folder, const std::string& name);

  /// The pid, and then a suffix if that pid has had a file before.
  static std::string name_for(int pid, int earlier_files);

  /// The names of all the files in `folder`.
  static std::vector<std::string> list(const std::string& folder);

  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  [[nodiscard]] Counters& counters() const noexcept;

 private:
  CounterFile(std::string name, FileWindow window) noexcept;

  static Result<CounterFile> map(const std::string& folder, const std::string& name,
                                 File::Mode mode);

  std::string name_;
  FileWindow window_;
};

}  // namespace ullage::detail
