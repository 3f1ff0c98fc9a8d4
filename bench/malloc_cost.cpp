// Times small blocks through `malloc` and through glibc's own entry to it, in turns. Under
// `ullage run` the difference is what the hooks add to a call that they pass on.

#include <array>
#include <cstdlib>
#include <iostream>

#include <nlohmann/json.hpp>

#include "turns.hpp"

extern "C" {
void* glibc_malloc(std::size_t size) __asm__("__libc_malloc");
void glibc_free(void* block) __asm__("__libc_free");
}

namespace {

constexpr std::size_t kPairs = 500'000;
constexpr std::size_t kRounds = 101;

template <auto allocate, auto release>
void churn() {
  std::array<void* volatile, 64> blocks{};
  for (std::size_t pair = 0; pair < kPairs; ++pair) {
    void* volatile& block = blocks[pair % blocks.size()];
    release(block);
    block = allocate(16 + 16 * (pair % 31));
  }
  for (void* block : blocks) {
    release(block);
  }
}

}  // namespace

int main() {  // NOLINT(bugprone-exception-escape): a benchmark may end that way.
  const std::vector<ullage::bench::Contender> contenders = {
      {"malloc", churn<std::malloc, std::free>}, {"glibc", churn<glibc_malloc, glibc_free>}};
  const auto seconds = ullage::bench::take_turns(contenders, kRounds);
  nlohmann::json nanoseconds;
  for (std::size_t index = 0; index < contenders.size(); ++index) {
    for (const double round : seconds[index]) {
      nanoseconds[contenders[index].name].push_back(1e9 * round / kPairs);
    }
  }
  std::cout << nanoseconds << '\n';
}
