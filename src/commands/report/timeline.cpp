#include "commands/report/timeline.hpp"

#include <algorithm>
#include <utility>

namespace ullage::commands {
namespace {

using detail::Bytes;

/// The figures once `count` events have happened.
struct Level {
  std::size_t count = 0;
  Bytes live = 0;
  Bytes reserved = 0;
  std::vector<Bytes> by_site;  ///< With one more at the end, for all other sites.
};

class DifferenceColumn {
 public:
  void add(std::uint64_t value) {
    differences_.push_back(static_cast<std::int64_t>(value - std::exchange(last_, value)));
  }

  [[nodiscard]] const std::vector<std::int64_t>& differences() const { return differences_; }

 private:
  std::vector<std::int64_t> differences_;
  std::uint64_t last_ = 0;
};

class LevelWalk {
 public:
  LevelWalk(const analysis::CallStacks& stacks, const analysis::DeviceHistory& device,
            const std::vector<analysis::FrameId>& sites)
      : stacks_(stacks), device_(device), sites_(sites) {
    level_.live = device.initial_live;
    level_.reserved = device.initial_reserved;
    level_.by_site.resize(sites.size() + 1);
    for (const analysis::Allocation& block : device.blocks) {
      share_of_site(block) += block.is_live_after(0) ? block.size : 0;
    }
  }

  [[nodiscard]] const Level& level() const { return level_; }
  [[nodiscard]] bool is_over() const { return level_.count == device_.events.size(); }

  /// Goes through up to `length` events, and returns the most live and the most reserved in them.
  Level highest_in_next(std::size_t length) {
    step();
    Level highest = level_;
    Bytes most_reserved = level_.reserved;
    for (std::size_t taken = 1; taken < length && !is_over(); ++taken) {
      step();
      most_reserved = std::max(most_reserved, level_.reserved);
      if (level_.live > highest.live) {
        highest = level_;
      }
    }
    highest.reserved = most_reserved;
    return highest;
  }

 private:
  void step() {
    const analysis::Event& event = device_.events[level_.count++];
    switch (event.action) {
      case analysis::Action::allocate:
        level_.live += event.size;
        share_of_site(device_.blocks[event.block]) += event.size;
        break;
      case analysis::Action::free:
        take_from(level_.live, event.size);
        take_from(share_of_site(device_.blocks[event.block]), event.size);
        break;
      case analysis::Action::reserve:
        level_.reserved += event.size;
        break;
      case analysis::Action::release:
        take_from(level_.reserved, event.size);
        break;
      case analysis::Action::refuse:
        break;
    }
  }

  static void take_from(Bytes& total, Bytes size) { total = detail::excess_over(total, size); }

  Bytes& share_of_site(const analysis::Allocation& block) {
    const auto place = std::find(sites_.begin(), sites_.end(), stacks_.site(block.stack));
    return level_.by_site[static_cast<std::size_t>(place - sites_.begin())];
  }

  const analysis::CallStacks& stacks_;
  const analysis::DeviceHistory& device_;
  const std::vector<analysis::FrameId>& sites_;
  Level level_;
};

}  // namespace

Json timeline_json(const analysis::CallStacks& stacks, const analysis::DeviceHistory& device,
                   const std::vector<analysis::FrameId>& sites, std::size_t most_points,
                   FrameTable& frames) {
  DifferenceColumn counts;
  DifferenceColumn microseconds;
  DifferenceColumn live;
  DifferenceColumn reserved;
  std::vector<DifferenceColumn> by_site(sites.size());
  std::vector<Bytes> requests;
  std::vector<std::int64_t> requesters;
  const auto add_point = [&](const Level& level) {
    const analysis::Event* event = level.count > 0 ? &device.events[level.count - 1] : nullptr;
    const bool is_request = event != nullptr && event->action == analysis::Action::allocate;
    counts.add(level.count);
    microseconds.add(event != nullptr ? event->time_ns / 1000 : 0);
    live.add(level.live);
    reserved.add(level.reserved);
    for (std::size_t index = 0; index < by_site.size(); ++index) {
      by_site[index].add(level.by_site[index]);
    }
    requests.push_back(is_request ? event->size : 0);
    requesters.push_back(is_request ? frames.index_if_room(stacks, stacks.site(event->stack))
                                    : FrameTable::kNone);
  };

  const std::size_t stride = device.events.size() / most_points + 1;
  LevelWalk walk(stacks, device, sites);
  add_point(walk.level());
  while (!walk.is_over()) {
    add_point(walk.highest_in_next(stride));
  }
  if (stride > 1) {
    add_point(walk.level());
  }

  Json site_columns = Json::array();
  for (const DifferenceColumn& column : by_site) {
    site_columns.push_back(column.differences());
  }
  return {{"stride", stride},
          {"counts", counts.differences()},
          {"microseconds", microseconds.differences()},
          {"live", live.differences()},
          {"reserved", reserved.differences()},
          {"by_site", std::move(site_columns)},
          {"requests", requests},
          {"requesters", requesters}};
}

}  // namespace ullage::commands
