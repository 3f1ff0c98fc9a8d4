#include "launcher/summary.hpp"

#include <algorithm>

namespace ullage::cli {

bool is_over_budget(const RunSummary& summary) {
  return summary.own.furthest_over_budget ||
         std::any_of(summary.pools.begin(), summary.pools.end(), [](const PoolSummary& pool) {
           return pool.budget && pool.past_budget_peak > ProcessPeak::kOverhead;
         });
}

const PoolSummary* first_to_run_out(const RunSummary& summary) {
  for (const auto moment : {&PoolSummary::first_refusal_ns, &PoolSummary::first_spill_ns}) {
    const PoolSummary* first = nullptr;
    for (const PoolSummary& pool : summary.pools) {
      if (pool.*moment && (first == nullptr || pool.*moment < first->*moment)) {
        first = &pool;
      }
    }
    if (first != nullptr) {
      return first;
    }
  }
  return nullptr;
}

}  // namespace ullage::cli
