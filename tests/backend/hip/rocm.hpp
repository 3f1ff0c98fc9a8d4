#pragma once

#include <dlfcn.h>
#include <hip/hip_runtime_api.h>

#include <stdexcept>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "doubles/hip/control.hpp"

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define HIP(name) reinterpret_cast<decltype(&name)>(::ullage::testing::Rocm::find(#name))
#define ASSERT_HIP(call) ASSERT_EQ(call, hipSuccess)

namespace ullage::testing {

/// Loads the double of one release, which the library then finds loaded. A test must break no rule.
class Rocm : public ::testing::Test {
 public:
  static void* find(const char* name) { return ::dlsym(library, name); }

 protected:
  void SetUp() override {
    if (library != nullptr) {
      GTEST_SKIP() << "a process loads its runtime once, so run these with ctest";
    }
  }

  void TearDown() override {
    if (library != nullptr) {
      EXPECT_THAT(take_violations(), ::testing::IsEmpty());
    }
  }

  static void load(int release, const std::string& settings = "") {
    const std::string number = std::to_string(release);
    const std::string path = ULLAGE_DOUBLES "/hip" + number + "/libamdhip64.so." + number;
    library = ::dlopen(path.c_str(), RTLD_NOW);
    if (library == nullptr) {
      throw std::runtime_error("cannot load " + path);
    }
    HIP(hip_double_configure)(settings.c_str());
  }

  static std::vector<std::string> take_violations() {
    std::vector<std::string> lines;
    HIP(hip_double_take_violations)(lines);
    return lines;
  }

  /// A device keeps some spare events, and its pinned memory for staging, so those are left out.
  static std::vector<std::string> leaks() {
    std::vector<std::string> lines;
    HIP(hip_double_list_leaks)(lines);
    std::erase_if(lines, [](const std::string& line) {
      return line.starts_with("event") || line.starts_with("pinned");
    });
    return lines;
  }

  static std::uint64_t calls(const char* function) { return HIP(hip_double_calls)(function); }
  static std::uint64_t bytes_in_use(int device = 0) { return HIP(hip_double_bytes_in_use)(device); }

 private:
  static inline void* library = nullptr;
};

}  // namespace ullage::testing
