// What the layer of values calls.

#include "doubles/cuda/operators.hpp"
#include "doubles/cudart/runtime.hpp"
#include "simulator.h"

namespace ullage::testing::runtime_model {

extern "C" {

void ullage_simulator_start() {
  cuda_double::start_operators();
}

void ullage_simulator_enter_operator() {
  cuda_double::enter_operator();
}

void ullage_simulator_leave_operator() {
  cuda_double::leave_operator();
}

int ullage_simulator_read(int device, void* stream, const void* address, void* bytes,
                          std::size_t size) {
  return cuda_double::queue_read(device, static_cast<CUstream>(stream), address_of(address),
                                 {static_cast<std::byte*>(bytes), size});
}

int ullage_simulator_write(int device, void* stream, void* address, const void* bytes,
                           std::size_t size) {
  return cuda_double::queue_write(device, static_cast<CUstream>(stream), address_of(address),
                                  {static_cast<const std::byte*>(bytes), size});
}

bool ullage_simulator_is_capturing(int device, void* stream) {
  return cuda_double::is_capturing(device, static_cast<CUstream>(stream));
}

int ullage_simulator_capture(int device, void* stream, bool (*replay)(std::size_t, void*),
                             std::size_t step) {
  return cuda_double::capture_replay(device, static_cast<CUstream>(stream),
                                     [=](CUstream launched) { return replay(step, launched); });
}

}  // extern "C"

}  // namespace ullage::testing::runtime_model
