#include "core/text.hpp"

#include <algorithm>
#include <charconv>
#include <cstdlib>

#include <fmt/format.h>

namespace ullage::detail {
namespace {

/// The code point, if `last` ends the UTF-8 of one that reorders the text after it; or else 0.
unsigned direction_mark(std::string_view before, unsigned last) noexcept {
  if (before.ends_with("\xe2\x80") && last >= 0xaa && last <= 0xae) {
    return 0x2000 + (last & 0x3f);
  }
  return before.ends_with("\xe2\x81") && last >= 0xa6 && last <= 0xa9 ? 0x2040 + (last & 0x3f) : 0;
}

}  // namespace

std::string_view trim(std::string_view text) noexcept {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  text.remove_suffix(text.size() - (text.find_last_not_of(kSpace) + 1));
  return text;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  while (!text.empty()) {
    const std::string_view part = text.substr(0, text.find(separator));
    if (!part.empty()) {
      parts.push_back(part);
    }
    text.remove_prefix(std::min(part.size() + 1, text.size()));
  }
  return parts;
}

std::optional<std::uint64_t> leading_number(std::string_view text) noexcept {
  text = trim(text);
  std::uint64_t number = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc{}) {
    return std::nullopt;
  }
  return number;
}

std::optional<std::uint64_t> number_after(std::string_view text, std::string_view key) {
  for (const std::string_view line : split(text, '\n')) {
    if (line.starts_with(key) && line.find_first_of(" \t") == key.size()) {
      return leading_number(line.substr(key.size()));
    }
  }
  return std::nullopt;
}

std::string printable(std::string_view text) {
  std::string escaped;
  for (const char letter : text) {
    const auto code = static_cast<unsigned char>(letter);
    if (code < 0x20 || code == 0x7f) {
      escaped += fmt::format("\\x{:02x}", code);
    } else if (code >= 0x80 && code < 0xa0 && escaped.ends_with('\xc2')) {
      // UTF-8 for the second range of controls, which some terminals obey too.
      escaped.pop_back();
      escaped += fmt::format("\\x{:02x}", code);
    } else if (const unsigned point = direction_mark(escaped, code); point != 0) {
      escaped.resize(escaped.size() - 2);
      escaped += fmt::format("\\u{:04x}", point);
    } else {
      escaped += letter;
    }
  }
  return escaped;
}

std::string quote(std::string_view text) {
  return "'" + printable(text) + "'";
}

std::string count_of(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

double round_to_decimals(double value, int decimals) {
  std::string digits = fmt::format("{:.{}f}", value, decimals);
  // Apple's library has no `from_chars` for doubles. With no point, the locale cannot matter.
  std::erase(digits, '.');
  return std::strtod(fmt::format("{}e-{}", digits, decimals).c_str(), nullptr);
}

}  // namespace ullage::detail
