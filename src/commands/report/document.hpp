#pragma once

#include <map>
#include <optional>
#include <string>

#include "commands/report/frame_table.hpp"

namespace ullage::commands {

/// All that a report's page shows, as JSON. It has one view for each device of each file.
class ReportDocument {
 public:
  /// The files share one limit on detail, so that the page stays small.
  explicit ReportDocument(std::size_t file_count) : file_count_(file_count) {}

  /// Keeps nothing that refers to `recording`, so only one need be in memory.
  void add(const analysis::Recording& recording, const std::string& file_name);

  /// Warns of a rank's trace that an earlier run seems to have left beside this one's.
  [[nodiscard]] std::optional<std::string> stale_rank_warning() const;

  [[nodiscard]] Json json() const;

 private:
  struct Lifetime {
    std::uint64_t start_ns = detail::kUnlimited;
    std::uint64_t end_ns = 0;
  };

  void note_lifetime(const analysis::Recording& recording);

  std::size_t file_count_;
  FrameTable frames_;
  Json views_ = Json::array();
  std::map<std::uint64_t, Lifetime> lifetimes_;  ///< By rank.
};

}  // namespace ullage::commands
