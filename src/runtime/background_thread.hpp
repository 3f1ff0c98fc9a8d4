#pragma once

#include <functional>

namespace ullage::detail {

/// Starts a detached thread that takes none of the program's signals. Throws if it cannot.
void start_background_thread(std::function<void()> work);

}  // namespace ullage::detail
