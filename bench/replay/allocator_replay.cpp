// What bench/cases/allocator_replay.py calls, inside a process that has loaded PyTorch.

#include <dlfcn.h>

#include <exception>
#include <string>

#include "allocator_player.hpp"
#include "budget_search.hpp"
#include "trials.hpp"

namespace ullage::bench {
namespace {

using Json = nlohmann::ordered_json;

/// The text lasts until the next call.
const char* as_text(const std::function<Json()>& measure) {
  static std::string text;
  try {
    text = measure().dump();
  } catch (const std::exception& error) {
    text = Json{{"error", error.what()}}.dump();
  }
  return text.c_str();
}

/// It stays at 0 unless device_queries.cpp is preloaded.
const std::uint64_t& device_queries() {
  static const std::uint64_t uncounted = 0;
  const void* counter = dlsym(RTLD_DEFAULT, "bench_device_queries");
  return counter != nullptr ? *static_cast<const std::uint64_t*>(counter) : uncounted;
}

Json race_allocators(CUDAAllocator& theirs, CUDAAllocator& ours, const ScriptFile& script) {
  AllocatorPlayer their_player(theirs, script);
  AllocatorPlayer our_player(ours, script);
  const std::vector<Contender> players = {{"pytorch", [&] { their_player.play(); }},
                                          {"ullage", [&] { our_player.play(); }}};
  Json race = run_trials(players, script.pairs(), device_queries());
  theirs.emptyCache();
  ours.emptyCache();
  return race;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

CUDAAllocator* bench_current_allocator() {
  return c10::cuda::CUDACachingAllocator::get();
}

void bench_init(CUDAAllocator* allocator) {
  allocator->init(c10::cuda::device_count());
}

double bench_device_query_ns() {
  int device = 0;
  return call_nanoseconds([&] { cudaGetDevice(&device); });
}

const char* bench_race(CUDAAllocator* theirs, CUDAAllocator* ours, const char* script) {
  return as_text([&] { return race_allocators(*theirs, *ours, read_script(script)); });
}

const char* bench_smallest_budgets(CUDAAllocator* allocator, const char* path) {
  return as_text([&] {
    const ScriptFile script = read_script(path);
    return Json{{"fraction", smallest_budget(*allocator, script, Limit::fraction)},
                {"device", smallest_budget(*allocator, script, Limit::device)}};
  });
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace ullage::bench
