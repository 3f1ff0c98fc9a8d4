#include "watch/view.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include <fmt/format.h>

#include "core/size_text.hpp"
#include "core/text.hpp"

namespace ullage::cli {
namespace {

using detail::Bytes;
using detail::format_size;
using detail::printable;

constexpr std::size_t kGaugeWidth = 20;
constexpr std::size_t kLongestCommand = 200;
constexpr double kTightShare = 0.75;
constexpr double kFullShare = 0.9;

enum class Alarm { none, tight, full };

double share_of(Bytes part, Bytes whole) {
  return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

Alarm alarm_at(double share) {
  if (share >= kFullShare) {
    return Alarm::full;
  }
  return share >= kTightShare ? Alarm::tight : Alarm::none;
}

std::string styled(const std::string& text, std::string_view code, ViewStyle style) {
  return style.has_colour ? fmt::format("\x1b[{}m{}\x1b[0m", code, text) : text;
}

std::string alarmed(const std::string& text, Alarm alarm, ViewStyle style) {
  return alarm == Alarm::none ? text : styled(text, alarm == Alarm::full ? "31" : "33", style);
}

std::string gauge(double share, ViewStyle style) {
  const auto filled = static_cast<std::size_t>(std::lround(share * kGaugeWidth));
  const std::string_view full = style.has_unicode ? "█" : "#";
  const std::string_view empty = style.has_unicode ? "░" : ".";
  std::string cells;
  for (std::size_t cell = 0; cell < kGaugeWidth; ++cell) {
    cells += cell < filled ? full : empty;
  }
  return cells;
}

/// One column for each size, the newest on the right.
std::string trend(const std::vector<Bytes>& sizes, Bytes top, ViewStyle style) {
  constexpr std::array kBlocks = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  constexpr std::array kMarks = {"_", ".", ",", "-", "=", "+", "*", "#"};
  const auto& levels = style.has_unicode ? kBlocks : kMarks;
  std::string columns(kTrendLength - sizes.size(), ' ');
  for (const Bytes size : sizes) {
    const double share = std::min(share_of(size, top), 1.0);
    columns += levels.at(static_cast<std::size_t>(std::lround(share * (kBlocks.size() - 1))));
  }
  return columns;
}

/// Aligned figures, each line followed by a tail that need not be ASCII.
class TailedTable {
 public:
  void add(std::vector<std::string> cells, std::string tail, Alarm alarm = Alarm::none) {
    rows_.push_back(std::move(cells));
    tails_.emplace_back(std::move(tail), alarm);
  }

  /// The first row is the heading.
  [[nodiscard]] std::vector<std::string> lines(std::size_t text_columns, ViewStyle style) const {
    const std::string table = format_table(rows_, text_columns);
    std::vector<std::string> lines;
    for (const std::string_view figures : detail::split(table, '\n')) {
      const auto& [tail, alarm] = tails_[lines.size()];
      const std::string line = fmt::format("{}  {}", figures, tail);
      lines.push_back(lines.empty() ? styled(line, "1", style) : alarmed(line, alarm, style));
    }
    return lines;
  }

 private:
  std::vector<std::vector<std::string>> rows_;
  std::vector<std::pair<std::string, Alarm>> tails_;
};

std::string size_or_dash(std::optional<Bytes> size) {
  return size ? format_size(*size) : "-";
}

std::vector<std::string> device_lines(const Reading& reading, ViewStyle style) {
  TailedTable table;
  table.add({"device", "used", "total", "full"}, std::string(kGaugeWidth + 2, ' ') + "model");
  for (const DeviceReading& device : reading.devices) {
    const double share = share_of(device.used.value_or(0), device.total.value_or(0));
    const std::string percent = device.used ? fmt::format("{:.0f}%", 100 * share) : "-";
    const std::string bar = device.used ? gauge(share, style) : std::string(kGaugeWidth, ' ');
    table.add({device.name, size_or_dash(device.used), size_or_dash(device.total), percent},
              bar + "  " + printable(device.model), alarm_at(share));
  }
  return table.lines(1, style);
}

const PoolReading* find_pool(const Reading& reading, int pid, const std::string& device) {
  for (const ProcessReading& process : reading.processes) {
    for (const PoolReading& pool : process.pools) {
      if (process.pid == pid && pool.device == device) {
        return &pool;
      }
    }
  }
  return nullptr;
}

/// Without the program's folder, which would push the script's name off the screen.
std::string short_command(const ProcessReading& process) {
  std::string text;
  for (const std::string& word : process.command) {
    const bool is_path = text.empty() && word.find(' ') == std::string::npos;
    text += is_path ? word.substr(word.rfind('/') + 1) : " " + word;
  }
  return printable(detail::trim(text).substr(0, kLongestCommand));
}

void add_pool(TailedTable& table, const ProcessReading& process, const PoolReading& pool,
              const std::deque<Reading>& readings, ViewStyle style) {
  std::vector<Bytes> sizes;
  bool has_just_refused = false;
  for (const Reading& reading : readings) {
    if (const PoolReading* earlier = find_pool(reading, process.pid, pool.device)) {
      sizes.push_back(earlier->live);
      has_just_refused |= earlier->refusals < pool.refusals;
    }
  }
  const std::string rank = process.rank ? fmt::format(" (rank {})", *process.rank) : "";
  const Alarm alarm = alarm_at(share_of(pool.live + pool.outside, pool.budget.value_or(0)));
  table.add({std::to_string(process.pid) + rank, printable(pool.device), format_size(pool.live),
             format_size(pool.live_peak), format_size(pool.resident), size_or_dash(pool.budget),
             std::to_string(pool.refusals)},
            trend(sizes, pool.live_peak, style) + "  " + short_command(process),
            has_just_refused ? Alarm::full : alarm);
}

std::vector<std::string> job_lines(const std::deque<Reading>& readings, ViewStyle style) {
  if (readings.back().processes.empty()) {
    return {"No job is allocating under `ullage run`."};
  }
  TailedTable table;
  table.add({"pid", "device", "live", "peak", "reserved", "budget", "OOMs"},
            fmt::format("{:<{}}  command", "trend", kTrendLength));
  std::vector<std::string> problems;
  for (const ProcessReading& process : readings.back().processes) {
    for (const PoolReading& pool : process.pools) {
      add_pool(table, process, pool, readings, style);
    }
    if (process.problem) {
      problems.push_back(fmt::format("{}: {}", process.pid, *process.problem));
    }
  }
  std::vector<std::string> lines = table.lines(2, style);
  lines.insert(lines.end(), problems.begin(), problems.end());
  return lines;
}

}  // namespace

std::vector<std::string> view_lines(const std::deque<Reading>& readings, ViewStyle style) {
  std::vector<std::string> lines = device_lines(readings.back(), style);
  lines.emplace_back();
  const std::vector<std::string> jobs = job_lines(readings, style);
  lines.insert(lines.end(), jobs.begin(), jobs.end());
  return lines;
}

}  // namespace ullage::cli
