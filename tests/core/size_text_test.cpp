#include "core/size_text.hpp"

#include <utility>

#include "core/text.hpp"
#include "support/matchers.hpp"

namespace ullage::detail {
namespace {

TEST(ParseSize, ReadsSizesAsPeopleTypeThem) {
  const std::initializer_list<std::pair<const char*, Bytes>> cases = {
      {"2GiB", 2 * kGiB},
      {"2 gb", 2 * kGiB},
      {"2Gi", 2 * kGiB},
      {"1.5G", 1536 * kMiB},
      {".5g", 512 * kMiB},
      {"512m", 512 * kMiB},
      {" 64 KB\r\n", 64 * kKiB},
      {"2\u00a0GiB", 2 * kGiB},
      {"1TiB", 1024 * kGiB},
      {"1048576", kMiB},
      {"12 bytes", 12},
      {"4.1G", 4402341478},
      {"0.333333333333333333333333G", 357913941},
      {"9223372036854775807", kMaxSize},
      {"80%", 800},
      {"12.5 %", 125},
      {"100%", 1000},
  };
  for (const auto& [text, size] : cases) {
    EXPECT_EQ(parse_size(text, 1000).value(), size) << text;
  }
}

TEST(ParseSize, NamesWhatIsWrong) {
  const std::initializer_list<std::pair<const char*, const char*>> cases = {
      {"0", "zero"},
      {"0GiB", "zero"},
      {"0%", "zero"},
      {"-1", "negative"},
      {"lots", "'lots' is not a size"},
      {"", "not a size"},
      {".", "not a size"},
      {"1.2.3G", "not a size"},
      {"nan", "not a size"},
      {"1e99", "exponent"},
      {"9223372036854775808", "too large"},
      {"99999999999999999999999", "too large"},
      {"9000PiB", "too large"},
      {"1,5G", "comma"},
      {"1.5", "fraction with no unit"},
      {"2 gigs", "unknown unit"},
      {"0x10", "unknown unit"},
      {"101%", "more than 100%"},
  };
  for (const auto& [text, words] : cases) {
    EXPECT_THAT(parse_size(text, 1000), FailsWith(ErrorCode::invalid_argument, words)) << text;
  }
  EXPECT_THAT(parse_size("80%"), FailsWith(ErrorCode::invalid_argument, "total is unknown"));
}

TEST(FormatSize, PicksTheUnit) {
  EXPECT_EQ(format_size(1), "1 byte");
  EXPECT_EQ(format_size(1023), "1023 bytes");
  EXPECT_EQ(format_size(1536 * kKiB), "1.5 MiB");
  EXPECT_EQ(format_size(kGiB - 1), "1.00 GiB");
  EXPECT_EQ(format_size(kUnlimited), "16.00 EiB");
}

TEST(Quote, DisarmsControlCharacters) {
  EXPECT_EQ(quote("a\x1b[2J\nb é"), "'a\\x1b[2J\\x0ab é'");
}

}  // namespace
}  // namespace ullage::detail
