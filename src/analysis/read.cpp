#include "analysis/read.hpp"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "analysis/read/limits.hpp"
#include "analysis/read/pickle.hpp"
#include "core/file.hpp"
#include "core/text.hpp"

namespace ullage::detail::analysis {
namespace {

constexpr std::size_t kEnoughToRecognise = 32;

struct ForeignFormat {
  std::string_view magic;
  std::string_view description;
  bool may_be_log = false;  ///< Whether a log could begin this way too.
};

constexpr std::array kForeignFormats = {
    ForeignFormat{"\x1f\x8b", "compressed twice; unpack it once"},
    ForeignFormat{"\x28\xb5\x2f\xfd", "compressed twice; unpack it once"},
    ForeignFormat{"PK\x03\x04",
                  "a zip archive, as from `torch.save`; pipe a file in with `unzip -p`"},
    ForeignFormat{"version https://git-lfs",
                  "a Git LFS pointer; fetch the file with `git lfs pull`"},
    ForeignFormat{"(dp0\n", "a pickle of protocol 0, and ullage reads 2 to 5"},
    ForeignFormat{std::string_view("}q\0", 3), "a pickle of protocol 1, and ullage reads 2 to 5"},
    ForeignFormat{"\xef\xbf\xbd\x04", "damaged by being copied as text; copy it as binary"},
    ForeignFormat{"\xef\xbf\xbd", "damaged by being copied as text; copy it as binary", true},
    ForeignFormat{"\xc2\x80", "damaged by being copied as text; copy it as binary"},
    ForeignFormat{"%PDF-", "a PDF document; give the error as text"},
    ForeignFormat{"{", "JSON; give the pickle from `torch.cuda.memory._dump_snapshot`", true},
    ForeignFormat{"<", "a web page; give the pickle from `torch.cuda.memory._dump_snapshot`", true},
};

std::string_view describe_foreign(std::string_view start) {
  for (const ForeignFormat& format : kForeignFormats) {
    if (start.starts_with(format.magic)) {
      return format.description;
    }
  }
  return start.empty() ? "empty" : "in neither format; for an error or a log, use `ullage explain`";
}

/// The number after the last `rank` in a file's name.
std::optional<std::uint64_t> rank_in(std::string_view path) {
  constexpr std::string_view kWord = "rank";
  path.remove_prefix(path.rfind('/') + 1);
  const std::size_t at = path.rfind(kWord);
  if (at == std::string_view::npos) {
    return std::nullopt;
  }
  path.remove_prefix(at + kWord.size());
  if (path.starts_with('_') || path.starts_with('-')) {
    path.remove_prefix(1);
  }
  return leading_number(path);
}

Recording read_by_content(Input& input) {
  input.limit_to(kLargestRecording);
  const std::string_view start = input.peek(kEnoughToRecognise);
  if (looks_like_pickle(start)) {
    return read_snapshot(input);
  }
  if (looks_like_trace(start)) {
    return read_trace(input);
  }
  throw input.failure("is not a ullage trace or a PyTorch memory snapshot", 0,
                      fmt::format("it is {}", describe_foreign(start)));
}

}  // namespace

Result<Recording> read_recording(const std::string& path) {
  Result<File> file = File::open(path, File::Mode::read);
  if (!file) {
    return file.error();
  }
  Input input([&](std::span<char> buffer) { return file->read(buffer).value(); }, quote(path));
  return read_recording(input);
}

Result<Recording> read_recording(Input& input) {
  try {
    Recording recording = read_by_content(input);
    recording.name = input.name();
    recording.rank = recording.rank ? recording.rank : rank_in(input.name());
    return recording;
  } catch (const Error& error) {
    return error;
  }
}

bool looks_like_recording(Input& input) {
  const std::string_view start = input.peek(kEnoughToRecognise);
  const auto is_spoilt_one = [&](const ForeignFormat& format) {
    return !format.may_be_log && start.starts_with(format.magic);
  };
  return looks_like_pickle(start) || looks_like_trace(start) ||
         std::any_of(kForeignFormats.begin(), kForeignFormats.end(), is_spoilt_one);
}

}  // namespace ullage::detail::analysis
