#include <csignal>
#include <random>

#include "core/file.hpp"
#include "support/child_process.hpp"
#include "support/matchers.hpp"
#include "support/scratch_folder.hpp"
#include "trace/reader.hpp"
#include "trace/recorder.hpp"

namespace ullage::detail::trace {
namespace {

using namespace std::string_literals;

std::vector<Record> one_of_each() {
  const Context context{.time_ns = 1000, .device = 1, .stream = 2, .tag = 3, .site = 4};
  return {Process{12, 1, 1'700'000'000'000'000'000, "0.1.0"},
          Process{13, 1, 0, "0.1.0", 0},
          Device{1, "host", 2 * kGiB, 5},
          StreamName{2, 0x7f0012345678},
          Tag{3, "kv \"cache\"\n\0é"s},
          CallSite{4, 0, "train.py", 17, "step"},
          Resident{context, 2 * kMiB},
          Allocate{context, kUnlimited - 63, kMaxSize},
          Allocate{{.time_ns = 1500}, 64, 1},
          Free{{.time_ns = 9000}, kUnlimited - 63, kMaxSize},
          Refuse{{.time_ns = 9000}, kGiB, "budget"}};
}

Result<std::vector<Record>> read_all(const std::string& path) {
  Result<Reader> reader = Reader::open(path);
  if (!reader) {
    return reader.error();
  }
  std::vector<Record> records;
  for (;;) {
    const Result<std::optional<Record>> record = reader->next();
    if (!record) {
      return record.error();
    }
    if (!*record) {
      return records;
    }
    records.push_back(**record);
  }
}

class TraceTest : public ::testing::Test {
 protected:
  /// Returns the file's size after each record.
  std::vector<Bytes> write(const std::vector<Record>& records, Tail* tail = nullptr) {
    Writer writer = Writer::create(path, tail).value();
    std::vector<Bytes> ends;
    for (const Record& record : records) {
      EXPECT_THAT(writer.write(record), Succeeds());
      ends.push_back(writer.size());
    }
    return ends;
  }

  Result<std::vector<Record>> read_bytes(const std::string& bytes) {
    return read_all(folder.write("other.trace", bytes));
  }

  testing::ScratchFolder folder;
  std::string path = folder.path() + "/a.trace";
};

TEST_F(TraceTest, EveryKindComesBackThroughATail) {
  std::vector<Record> records = one_of_each();
  records.emplace_back(Tag{9, std::string(200'000, 'x')});
  for (std::uint64_t index = 0; index < 100'000; ++index) {
    records.emplace_back(Allocate{{.time_ns = 9000 + index}, index * 4096, index + 1});
  }
  Tail tail{};
  const Bytes size = write(records, &tail).back();
  EXPECT_LT(std::filesystem::file_size(path), size);

  ASSERT_THAT(complete(path, tail), Succeeds());
  EXPECT_EQ(std::filesystem::file_size(path), size);
  EXPECT_TRUE(read_all(path).value() == records);
}

TEST_F(TraceTest, TheBytesOfVersionOneNeverChange) {
  const std::vector<Record> records = {Allocate{{300, 0, 1, 2, 3}, 0x1000, 128},
                                       Free{{305, 0, 1, 0, 0}, 0xfc0, 64}};
  const std::string bytes =
      "\x89ULLAGE-TRACE\r\n\x1a\n\x01"
      "\x06\x0a\xac\x02\x00\x01\x02\x03\x80\x40\x80\x01"
      "\x07\x07\x05\x00\x01\x00\x00\x7f\x40"s;
  const Bytes size = write(records).back();
  EXPECT_EQ(read_text(path).value().substr(0, size), bytes);
  EXPECT_TRUE(read_bytes(bytes).value() == records);
}

TEST_F(TraceTest, AFileCutAnywhereGivesItsWholeRecords) {
  const std::vector<Record> records = one_of_each();
  const std::vector<Bytes> ends = write(records);
  const std::string bytes = read_text(path).value();
  for (Bytes size = kHeaderSize; size <= ends.back(); ++size) {
    const auto whole = std::upper_bound(ends.begin(), ends.end(), size) - ends.begin();
    EXPECT_TRUE(read_bytes(bytes.substr(0, size)).value() ==
                std::vector(records.begin(), records.begin() + whole))
        << size;
  }
}

TEST_F(TraceTest, AKillLosesNothingThatWasWritten) {
  EXPECT_FALSE(testing::passes_in_child([&] {
    Writer writer = Writer::create(path).value();
    for (const Record& record : one_of_each()) {
      static_cast<void>(writer.write(record));
    }
    static_cast<void>(::raise(SIGKILL));
  }));
  EXPECT_TRUE(read_all(path).value() == one_of_each());
}

TEST_F(TraceTest, UnknownKindsAndExtraFieldsAreSkipped) {
  const std::string unknown_kind = "\xc8\x01\x03\x00\xff\x06"s;
  const std::string longer_stream_name = "\x03\x04\x01\x2a\x09\x09"s;
  const std::vector<Record> expected = {StreamName{1, 42}, StreamName{1, 42}};
  EXPECT_TRUE(
      read_bytes(header() + longer_stream_name + unknown_kind + longer_stream_name).value() ==
      expected);
}

TEST_F(TraceTest, ABadFileIsNamedForWhatItIs) {
  const std::initializer_list<std::pair<std::string, const char*>> cases = {
      {"", "is empty"},
      {header().substr(0, 5), "ends inside its header"},
      {"step,bytes\n1,4096\n2,8192\n", "is not a ullage trace"},
      {"\x89ULLAGE-TRACE\r\r\n\x1a\r\n\x01", "copied as text"},
      {std::string(kMagic) + "\x02", "format version 2"},
      {header() + "\x06\xff\xff\xff\x7f", "corrupt at byte 18"},
      {header() + "\x03\x02\x01\x01\x04\x02\x01\x7f", "corrupt at byte 22"},
  };
  for (const auto& [bytes, words] : cases) {
    EXPECT_THAT(read_bytes(bytes), FailsWith(ErrorCode::bad_format, words));
  }
  EXPECT_THAT(read_all(folder.path()), FailsWith(ErrorCode::system, "Is a directory"));
}

TEST_F(TraceTest, RandomDamageGivesRecordsOrAFormatError) {
  const Bytes size = write(one_of_each()).back();
  const std::string bytes = read_text(path).value().substr(0, size);
  std::mt19937 random(3);
  for (int attempt = 0; attempt < 1000; ++attempt) {
    std::string damaged = bytes;
    damaged[random() % size] = static_cast<char>(random());
    damaged[random() % size] = static_cast<char>(random());
    EXPECT_THAT(read_bytes(damaged),
                ::testing::AnyOf(Succeeds(), FailsWith(ErrorCode::bad_format, "other.trace")));
  }
}

TEST_F(TraceTest, AFileBeingWrittenIsNotReplaced) {
  const Writer writer = Writer::create(path).value();
  EXPECT_THAT(Writer::create(path), FailsWith(ErrorCode::invalid_argument, "being recorded"));
}

TEST_F(TraceTest, WhatReplacesATraceIsLeftAlone) {
  Tail tail{};
  {
    Writer writer = Writer::create(path, &tail).value();
    ASSERT_THAT(writer.write(Tag{1, "late"}), Succeeds());
    folder.write("a.trace", "notes");
    EXPECT_THAT(writer.flush(), FailsWith(ErrorCode::system, "overwritten"));
  }
  ASSERT_THAT(complete(path, tail), Succeeds());
  EXPECT_EQ(read_text(path), "notes");
}

TEST_F(TraceTest, TheFileSizeLimitIsAnErrorAndNotASignal) {
  EXPECT_TRUE(testing::passes_in_child([&] {
    testing::set_limit(RLIMIT_FSIZE, 64 * kKiB);
    Writer writer = Writer::create(path).value();
    ASSERT_THAT(writer.write(Tag{1, "kept"}), Succeeds());
    EXPECT_THAT(writer.write(Tag{2, std::string(100'000, 'x')}),
                FailsWith(ErrorCode::system, "File too large"));
  }));
  EXPECT_EQ(read_all(path).value().size(), 1U);
}

TEST_F(TraceTest, TheRecorderNamesEachDeviceAndStreamOnce) {
  Recorder recorder = Recorder::start(path).value();
  const Device device{.id = 3, .name = "host"};
  const Stream stream{to_pointer(0xabc)};
  ASSERT_THAT(recorder.record(device, Allocate{{}, 64, 1}, stream), Succeeds());
  ASSERT_THAT(recorder.record(device, Free{{}, 64, 1}, stream), Succeeds());

  const std::vector<Record> records = read_all(path).value();
  ASSERT_EQ(records.size(), 5U);
  EXPECT_TRUE(records[2] == Record(StreamName{1, 0xabc}));
  EXPECT_EQ(std::get<Free>(records[4]).context.stream, 1U);
  EXPECT_EQ(std::get<Free>(records[4]).context.device, 3U);
}

}  // namespace
}  // namespace ullage::detail::trace
