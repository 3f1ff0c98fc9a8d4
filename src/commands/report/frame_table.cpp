#include "commands/report/frame_table.hpp"

#include "core/text.hpp"

namespace ullage::commands {
namespace {

constexpr std::size_t kLongestFrameText = 240;
constexpr std::size_t kMostOptionalFrames = 2000;
constexpr std::size_t kDeepestStackShown = 48;

std::string end_of_path(std::string_view path) {
  const std::size_t excess = detail::excess_over(path.size(), kLongestFrameText);
  return (excess > 0 ? "..." : "") + detail::printable(path.substr(excess));
}

std::string start_of_name(std::string_view name) {
  const bool is_cut = name.size() > kLongestFrameText;
  return detail::printable(name.substr(0, kLongestFrameText)) + (is_cut ? "..." : "");
}

}  // namespace

std::int64_t FrameTable::index_of(const analysis::CallStacks& stacks, analysis::FrameId id) {
  return id == analysis::kNoFrame ? kNone : look_up(stacks.frame(id), true);
}

std::int64_t FrameTable::index_if_room(const analysis::CallStacks& stacks, analysis::FrameId id) {
  const bool has_room = frames_.size() < kMostOptionalFrames;
  return id == analysis::kNoFrame ? kNone : look_up(stacks.frame(id), has_room);
}

Json FrameTable::stack_json(const analysis::CallStacks& stacks, analysis::StackId id) {
  const auto is_native = [&](analysis::FrameId frame) {
    return frame == analysis::kNoFrame || stacks.frame(frame).origin == analysis::Origin::native;
  };
  const bool shows_native = is_native(stacks.site(id));
  Json indices = Json::array();
  for (const analysis::FrameId frame : stacks.stack(id)) {
    if (indices.size() < kDeepestStackShown && (shows_native || !is_native(frame))) {
      indices.push_back(index_of(stacks, frame));
    }
  }
  return indices;
}

std::int64_t FrameTable::look_up(const analysis::Frame& frame, bool may_add) {
  std::tuple key(frame.line, frame.file, frame.function);
  if (const auto known = indices_.find(key); known != indices_.end()) {
    return known->second;
  }
  if (!may_add) {
    return kNone;
  }
  const auto index = static_cast<std::int64_t>(frames_.size());
  indices_.emplace(std::move(key), index);
  frames_.push_back({{"file", end_of_path(frame.file)},
                     {"line", frame.line},
                     {"function", start_of_name(frame.function)},
                     {"is_native", frame.origin == analysis::Origin::native},
                     {"is_users", frame.origin == analysis::Origin::user}});
  return index;
}

}  // namespace ullage::commands
