#pragma once

#include <cstdint>

#include "launcher/summary.hpp"

namespace ullage::cli {

/// How many processes the kernel has killed for memory, in our cgroup or else on the machine.
std::uint64_t count_kills_for_memory();

/// If the job died of memory, prints the verdict on its trace, or says how to get one.
void explain_death(const RunSummary& summary);

}  // namespace ullage::cli
