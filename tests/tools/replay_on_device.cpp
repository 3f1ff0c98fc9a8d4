// usage: replay_on_device DEVICE pages|slabs TRACE WARM_TRACE
//
// Replays a trace on a device, with a budget of 1.5 times its live peak. WARM_TRACE is the same job
// stopped early. It prints how often the pool took memory from the driver after that point.

#include <algorithm>
#include <cstdio>
#include <unordered_map>

#include <fmt/format.h>

#include "doubles/strict_backend.hpp"
#include "process/devices.hpp"
#include "trace/reader.hpp"

namespace ullage::detail {
namespace {

/// A size of 0 is a free.
struct Operation {
  Address address = 0;
  Bytes size = 0;
};

struct Script {
  std::vector<Operation> operations;
  std::uint64_t allocations = 0;
  Bytes live_peak = 0;
};

Script read_script(const std::string& path) {
  Script script;
  Bytes live = 0;
  trace::Reader reader = trace::Reader::open(path).value();
  while (const std::optional<trace::Record> record = reader.next().value()) {
    if (const auto* allocate = std::get_if<trace::Allocate>(&*record)) {
      script.operations.push_back({allocate->address, allocate->size});
      ++script.allocations;
      live += allocate->size;
      script.live_peak = std::max(script.live_peak, live);
    } else if (const auto* free = std::get_if<trace::Free>(&*record)) {
      script.operations.push_back({free->address, 0});
      live -= free->size;
    }
  }
  return script;
}

void replay(PoolCore& pool, const Script& script, std::uint64_t warm_after,
            const std::function<std::uint64_t()>& takes) {
  std::unordered_map<Address, Block> blocks;
  std::uint64_t allocations = 0;
  std::uint64_t takes_when_warm = 0;
  for (const auto& [address, size] : script.operations) {
    if (size == 0) {
      pool.deallocate(blocks.at(address));
      continue;
    }
    const Result<Block, Refusal> block = pool.allocate({size});
    if (!block) {
      throw std::runtime_error(fmt::format("allocation {} was refused", allocations));
    }
    blocks[address] = *block;
    takes_when_warm = ++allocations <= warm_after ? takes() : takes_when_warm;
  }
  fmt::print(R"({{"early_takes": {}, "late_takes": {}, "late_allocations": {}, "peak": {:.3f}}})"
             "\n",
             takes_when_warm, takes() - takes_when_warm, allocations - warm_after,
             static_cast<double>(pool.statistics().resident_peak_bytes) /
                 static_cast<double>(script.live_peak));
}

void run(const std::vector<std::string>& arguments) {
  const Script script = read_script(arguments.at(3));
  const std::uint64_t warm_after = read_script(arguments.at(4)).allocations;
  const Bytes budget = script.live_peak * 3 / 2;

  DeviceState& device = *find_device(arguments.at(1)).value();
  OpenDevice& open = *device.open().value();
  const MemoryRequest request{.virtual_memory = arguments.at(2) == "pages", .budget = budget};
  const Memory memory = open.context->open_memory(request).value();
  const CoreOptions options{.budget = {budget},
                            .streams = device.is_host() ? nullptr : &open.streams};
  if (device.is_host()) {
    // The host moves pages, which is a call but takes nothing.
    testing::StrictBackend counted(*std::get<std::unique_ptr<Backend>>(memory));
    PoolCore pool(counted, options);
    replay(pool, script, warm_after, [&] { return counted.commits; });
  } else {
    PoolCore pool = std::visit([&](auto& source) { return PoolCore(*source, options); }, memory);
    replay(pool, script, warm_after, [&] { return pool.statistics().driver_calls; });
  }
}

}  // namespace
}  // namespace ullage::detail

int main(int argc, char** argv) {
  try {
    ullage::detail::run({argv, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    static_cast<void>(std::fputs(error.what(), stderr));
    return 1;
  }
}
