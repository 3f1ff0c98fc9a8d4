#include "core/file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>

#include "support/child_process.hpp"
#include "support/matchers.hpp"
#include "support/scratch_folder.hpp"

namespace ullage::detail {
namespace {

TEST(File, LeavesAloneAnotherFileThatHasTakenItsNumber) {
  testing::ScratchFolder folder;
  const std::string theirs = folder.write("theirs", "precious");
  const int number = ::open(theirs.c_str(), O_RDWR);
  ::close(number);
  {
    File ours = File::open(folder.path() + "/ours", File::Mode::create_new).value();
    ASSERT_EQ(::close(number), 0);
    ASSERT_EQ(::open(theirs.c_str(), O_RDWR), number);
    EXPECT_THAT(ours.map(0, 4096), FailsWith(ErrorCode::system, "Bad file descriptor"));
  }
  EXPECT_EQ(::close(number), 0);
  EXPECT_EQ(read_text(theirs), "precious");
}

TEST(File, LeavesAloneTheSameFileOpenedAgainAtItsNumber) {
  testing::ScratchFolder folder;
  const std::string path = folder.write("both", "text");
  const int number = ::open(path.c_str(), O_RDONLY);
  ::close(number);
  std::array<char, 4> buffer{};

  File ours = File::open(path, File::Mode::read).value();
  ASSERT_EQ(::close(number), 0);
  EXPECT_EQ(ours.read_at(0, buffer), 0U);
  ours = File::open(path, File::Mode::read).value();
  EXPECT_EQ(ours.read_at(0, buffer), 4U);

  ASSERT_EQ(::close(number), 0);
  ASSERT_EQ(::open(path.c_str(), O_RDONLY), number);
  ours = File::open(path, File::Mode::read).value();
  EXPECT_EQ(::close(number), 0);
}

TEST(File, NeverTakesThePlaceOfAClosedStandardStream) {
  const testing::ScratchFolder folder;
  EXPECT_TRUE(testing::passes_in_child([&] {
    ::close(STDERR_FILENO);
    const File ours = File::open(folder.path() + "/ours", File::Mode::create_new).value();
    EXPECT_EQ(::write(STDERR_FILENO, "x", 1), -1);
  }));
}

}  // namespace
}  // namespace ullage::detail
