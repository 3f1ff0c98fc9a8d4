#include "system/process_tree.hpp"

#include <algorithm>
#include <filesystem>
#include <string>

#include "core/file.hpp"
#include "core/text.hpp"

namespace ullage::detail {
namespace {

std::string folder_of(int pid) {
  return "/proc/" + std::to_string(pid);
}

void append_children(int parent, std::vector<int>& pids) {
  // Each thread lists its own children. Any of these files may vanish as we read.
  std::error_code error;
  std::filesystem::directory_iterator thread(folder_of(parent) + "/task", error);
  for (; !error && thread != std::filesystem::directory_iterator(); thread.increment(error)) {
    const std::string children = read_text(thread->path() / "children").value_or("");
    for (const std::string_view child : split(children, ' ')) {
      const auto pid = static_cast<int>(leading_number(child).value_or(0));
      if (pid != 0 && std::find(pids.begin(), pids.end(), pid) == pids.end()) {
        pids.push_back(pid);
      }
    }
  }
}

}  // namespace

std::vector<int> process_tree(int root) {
  std::vector<int> pids = {root};
  for (std::size_t next = 0; next < pids.size(); ++next) {
    append_children(pids[next], pids);
  }
  return pids;
}

}  // namespace ullage::detail
