#include "script.hpp"

#include <map>
#include <random>
#include <stdexcept>

#include "trace/reader.hpp"

namespace ullage::bench {
namespace {

namespace trace = detail::trace;

/// From 64 bytes to 16 KiB, and the same on every run.
class SmallSizes {
 public:
  std::uint64_t next() { return 64 * (1 + random_() % (std::uint64_t{2} << random_() % 8)); }
  std::size_t below(std::size_t limit) { return random_() % limit; }

 private:
  std::mt19937_64 random_{1};
};

void append_replay(const std::string& path, Script& script) {
  std::map<detail::Address, std::size_t> slot_at;
  std::vector<std::size_t> spare_slots;
  trace::Reader reader = trace::Reader::open(path).value();
  while (const std::optional<trace::Record> record = reader.next().value()) {
    if (const auto* allocate = std::get_if<trace::Allocate>(&*record)) {
      if (spare_slots.empty()) {
        spare_slots.push_back(script.slots++);
      }
      slot_at[allocate->address] = spare_slots.back();
      script.loop.push_back({spare_slots.back(), allocate->size});
      spare_slots.pop_back();
    } else if (const auto* free = std::get_if<trace::Free>(&*record)) {
      if (const auto entry = slot_at.extract(free->address)) {
        script.loop.push_back({entry.mapped(), 0});
        spare_slots.push_back(entry.mapped());
      }
    }
  }
  for (const auto& [address, slot] : slot_at) {
    script.loop.push_back({slot, 0});
  }
}

}  // namespace

Script replay_of(const std::vector<std::string>& trace_paths) {
  Script script;
  for (const std::string& path : trace_paths) {
    append_replay(path, script);
  }
  return script;
}

Script among_live_blocks(Script script, std::size_t live) {
  SmallSizes sizes;
  const std::size_t first = script.slots;
  script.slots += live + live / 2;
  for (std::size_t slot = first; slot < script.slots; ++slot) {
    script.setup.push_back({slot, sizes.next()});
  }
  for (std::size_t slot = first + 1; slot < script.slots; slot += 3) {
    script.setup.push_back({slot, 0});
  }
  return script;
}

Script one_block(std::uint64_t size) {
  Script script;
  script.slots = 1;
  for (int pair = 0; pair < 1000; ++pair) {
    script.loop.push_back({0, size});
    script.loop.push_back({0, 0});
  }
  return script;
}

Script random_frees(std::size_t live) {
  if (live == 0) {
    throw std::invalid_argument("random frees need a live block");
  }
  SmallSizes sizes;
  Script script;
  script.slots = live;
  for (std::size_t slot = 0; slot < live; ++slot) {
    script.setup.push_back({slot, sizes.next()});
  }
  for (int pair = 0; pair < 200'000; ++pair) {
    const std::size_t slot = sizes.below(live);
    script.loop.push_back({slot, 0});
    script.loop.push_back({slot, sizes.next()});
  }
  return script;
}

}  // namespace ullage::bench
