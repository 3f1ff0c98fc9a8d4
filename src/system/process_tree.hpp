#pragma once

#include <vector>

namespace ullage::detail {

/// `root` and every living process below it.
std::vector<int> process_tree(int root);

}  // namespace ullage::detail
