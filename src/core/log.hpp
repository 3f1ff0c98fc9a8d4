#pragma once

#include <string_view>

namespace ullage::detail {

/// Writes `ullage: <message>` to standard error in one piece, so that lines from several
/// processes do not mix. It allocates nothing, and works during exit.
void say(std::string_view message) noexcept;

}  // namespace ullage::detail
