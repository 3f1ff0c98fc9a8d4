#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ullage::detail {

/// Without leading and trailing white space.
std::string_view trim(std::string_view text) noexcept;

/// The non-empty parts between separators.
std::vector<std::string_view> split(std::string_view text, char separator);

/// The decimal number that `text` starts with, after any white space.
std::optional<std::uint64_t> leading_number(std::string_view text) noexcept;

/// The number on the line that starts with `key` and a space or tab, as in `/proc/meminfo`.
std::optional<std::uint64_t> number_after(std::string_view text, std::string_view key);

/// Others' text, with control characters escaped so that it cannot drive a terminal.
std::string printable(std::string_view text);

/// Others' text in quotes, with control characters escaped.
std::string quote(std::string_view text);

/// `1 block`, `2 blocks`.
std::string count_of(std::uint64_t count, std::string_view noun);

/// Rounds as printing does, and as Python's `round` does. Scaling would get some ties wrong.
double round_to_decimals(double value, int decimals);

}  // namespace ullage::detail
