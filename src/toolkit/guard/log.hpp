#pragma once

#include <string_view>

#include "ullage/log.hpp"

namespace ullage::detail {

/// Gives a message to the program's log handler, or else writes it to standard error.
void diagnose(LogLevel level, std::string_view message) noexcept;

}  // namespace ullage::detail
