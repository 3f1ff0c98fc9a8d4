// Standard containers within a budget.

#include <iostream>
#include <new>
#include <vector>

#include <ullage/ullage.hpp>

int main() {  // NOLINT(bugprone-exception-escape)
  const ullage::Pool pool = ullage::Pool::create({.budget_bytes = 64 << 20}).value();
  ullage::MemoryResource resource(pool);

  std::pmr::vector<float> samples(1'000'000, &resource);
  std::cout << pool.statistics().live_bytes << " bytes are live\n";

  try {
    samples.resize(100'000'000);
  } catch (const std::bad_alloc& error) {
    std::cout << error.what() << '\n';
  }
}
