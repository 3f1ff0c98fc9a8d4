#pragma once

#include <cuda.h>

#include <cstddef>
#include <functional>
#include <span>
#include <string_view>

// The work of operators whose values are computed outside the double. The runtime's double offers
// it through the simulator's interface, simulator.h, which says what each function does.
namespace ullage::testing::cuda_double {

void start_operators();
void enter_operator();
void leave_operator();

/// Whether operators have started, and this thread is outside any.
bool is_launch_stray();
[[noreturn]] void throw_not_modelled(std::string_view feature);

CUresult queue_read(int device, CUstream stream, CUdeviceptr address, std::span<std::byte> bytes);
CUresult queue_write(int device, CUstream stream, CUdeviceptr address,
                     std::span<const std::byte> bytes);
bool is_capturing(int device, CUstream stream);
CUresult capture_replay(int device, CUstream stream, std::function<bool(CUstream)> replay);

}  // namespace ullage::testing::cuda_double
