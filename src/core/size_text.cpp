#include "core/size_text.hpp"

#include <algorithm>
#include <array>
#include <cctype>

#include <fmt/format.h>

#include "core/text.hpp"

namespace ullage::detail {
namespace {

constexpr std::string_view kUnitLetters = "kmgtp";

/// A decimal number, kept exact so that `4.1G` does not depend on rounding.
struct Decimal {
  Bytes digits = 0;
  Bytes divisor = 1;
};

Error bad_size(std::string_view text, std::string_view why) {
  return {ErrorCode::invalid_argument, fmt::format("{} {}", quote(text), why)};
}

Error not_a_size(std::string_view text) {
  return bad_size(text, "is not a size; write one like 2GiB, 512MiB, 80% or 1048576");
}

Error too_large(std::string_view text) {
  return bad_size(text, "is too large: a size must be under 2^63 bytes");
}

/// Lower-cases, and turns the no-break spaces of pasted text into plain ones.
std::string normalise(std::string_view text) {
  std::string plain(text);
  for (const std::string_view space : {"\u00a0", "\u202f"}) {
    for (auto at = plain.find(space); at != std::string::npos; at = plain.find(space)) {
      plain.replace(at, space.size(), " ");
    }
  }
  for (char& letter : plain) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return std::string(trim(plain));
}

/// `number` holds only digits and at most one point. Gives nothing if it overflows.
std::optional<Decimal> read_decimal(std::string_view number) {
  constexpr Bytes kLimit = kUnlimited / 10 - 1;
  Decimal decimal;
  bool in_fraction = false;
  for (const char digit : number) {
    if (digit == '.') {
      in_fraction = true;
      continue;
    }
    if (decimal.digits > kLimit || decimal.divisor > kLimit / 100) {
      return in_fraction ? std::optional(decimal) : std::nullopt;
    }
    decimal.digits = decimal.digits * 10 + static_cast<Bytes>(digit - '0');
    decimal.divisor *= in_fraction ? 10 : 1;
  }
  return decimal;
}

std::optional<Bytes> read_unit(std::string_view unit) {
  if (unit.empty() || unit == "b" || unit == "byte" || unit == "bytes") {
    return 1;
  }
  const auto power = kUnitLetters.find(unit.front());
  const std::string_view rest = unit.substr(1);
  if (power == std::string_view::npos ||
      !(rest.empty() || rest == "b" || rest == "i" || rest == "ib")) {
    return std::nullopt;
  }
  return kKiB << (10 * power);
}

Error bad_unit(std::string_view text, std::string_view unit) {
  if (unit.starts_with(',')) {
    return bad_size(text, "has a comma, which could mean two things; write 1.5GiB or 1500MiB");
  }
  if (unit.starts_with('e') && unit.find_first_of("0123456789") != std::string_view::npos) {
    return bad_size(text, "has an exponent; write a size under 2^63 bytes with a unit, like 2GiB");
  }
  return bad_size(text, "has an unknown unit; use KiB, MiB, GiB, TiB, % or none for bytes");
}

Result<Bytes> scale(std::string_view text, Decimal decimal, Bytes unit) {
  __extension__ using Wide = unsigned __int128;
  const Wide size = Wide{decimal.digits} * unit / decimal.divisor;
  if (size > kMaxSize) {
    return too_large(text);
  }
  if (size == 0) {
    return bad_size(text, "is zero bytes; a size must be more than that");
  }
  return static_cast<Bytes>(size);
}

Result<Bytes> percentage(std::string_view text, Decimal decimal, std::optional<Bytes> whole) {
  if (!whole) {
    return bad_size(text, "is a percentage, but the total is unknown; write a size like 2GiB");
  }
  decimal.divisor *= 100;
  if (decimal.digits > decimal.divisor) {
    return bad_size(text, "is more than 100%");
  }
  return scale(text, decimal, *whole);
}

}  // namespace

Result<Bytes> parse_size(std::string_view text, std::optional<Bytes> whole) {
  const std::string plain = normalise(text);
  if (plain.starts_with('-')) {
    return bad_size(text, "is negative; a size must be more than zero");
  }
  const std::string_view number =
      std::string_view(plain).substr(0, plain.find_first_not_of("0123456789."));
  const auto points = static_cast<std::size_t>(std::count(number.begin(), number.end(), '.'));
  if (points > 1 || points == number.size()) {
    return not_a_size(text);
  }
  const std::optional<Decimal> decimal = read_decimal(number);
  if (!decimal) {
    return too_large(text);
  }

  const std::string_view unit_text = trim(std::string_view(plain).substr(number.size()));
  if (unit_text == "%") {
    return percentage(text, *decimal, whole);
  }
  const std::optional<Bytes> unit = read_unit(unit_text);
  if (!unit) {
    return bad_unit(text, unit_text);
  }
  if (*unit == 1 && points > 0) {
    return bad_size(text, "is a fraction with no unit; write one like 1.5GiB or 80%");
  }
  return scale(text, *decimal, *unit);
}

std::string format_size(Bytes size) {
  if (size < kKiB) {
    return count_of(size, "byte");
  }
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  std::size_t power = 0;
  double value = static_cast<double>(size) / kKiB;
  while (value >= 1023.95) {
    value /= kKiB;
    ++power;
  }
  const int decimals = power < 2 ? 1 : 2;
  return fmt::format("{:.{}f} {}", value, decimals, kUnits.at(power));
}

}  // namespace ullage::detail
