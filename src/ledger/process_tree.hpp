#pragma once

#include <span>
#include <vector>

#include "core/bytes.hpp"

namespace ullage::detail {

/// `root` and every living process below it.
std::vector<int> process_tree(int root);

/// Their resident sizes added up, which counts a shared page many times, but is quick to find.
Bytes resident_total(std::span<const int> pids);

/// The memory that these processes hold between them, counting a page that they share once.
Bytes memory_held_by(std::span<const int> pids);

}  // namespace ullage::detail
