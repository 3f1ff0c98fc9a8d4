// The Thrust and RMM adapters, through their own interfaces, on the CUDA double. It is built apart
// from the other tests, where a CUDA toolkit exists. Containers need the real runtime, so the
// examples cover those on hardware.

#include <iostream>
#include <rmm/resource_ref.hpp>

#include <ullage/rmm.hpp>
#include <ullage/thrust.hpp>

namespace {

template <typename Exception, typename Attempt>
void print_failure(Attempt attempt) {
  try {
    attempt();
    std::cout << "no failure\n";
  } catch (const Exception& error) {
    std::cout << std::string_view(error.what()).substr(0, 23) << '\n';
  }
}

void check_thrust(const ullage::Pool& pool) {
  const ullage::ThrustAllocator<char> bytes(pool);
  ullage::ThrustAllocator<double> doubles(bytes);
  const thrust::device_ptr<double> first = doubles.allocate(100);
  std::cout << pool.statistics().live_bytes << '\n';
  doubles.deallocate(first, 100);
  print_failure<std::bad_alloc>([&] { doubles.allocate(1 << 30); });
  print_failure<std::bad_alloc>([&] { doubles.allocate(SIZE_MAX / 4); });
}

void check_rmm(const ullage::Pool& pool) {
  const ullage::HeldStream held = pool.device().create_stream().value();
  const cuda::stream_ref stream(static_cast<cudaStream_t>(held.handle()));
  ullage::RmmResource resource(pool);
  rmm::device_async_resource_ref erased(resource);
  void* first = erased.allocate(stream, 300, 256);
  void* second = erased.allocate_sync(50, 256);
  std::cout << pool.statistics().live_bytes << '\n';
  erased.deallocate(stream, first, 300, 256);
  erased.deallocate_sync(second, 50, 256);
  print_failure<rmm::out_of_memory>([&] { return erased.allocate(stream, 1 << 30, 256); });
}

}  // namespace

int main() try {
  const ullage::Pool pool =
      ullage::Pool::create({.device = "cuda:0", .budget_bytes = 64 << 20}).value();
  check_thrust(pool);
  check_rmm(pool);
  std::cout << pool.statistics().live_bytes << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
