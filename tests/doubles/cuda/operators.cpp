#include "doubles/cuda/operators.hpp"

#include <atomic>
#include <bit>
#include <stdexcept>
#include <utility>

#include "doubles/cuda/gate.hpp"

namespace ullage::testing::cuda_double {
namespace {

using driver_model::Driver;
using driver_model::Footprint;
using driver_model::Range;
using driver_model::Stream;
using driver_model::Visit;

constinit std::atomic<bool> have_started = false;
constinit thread_local int depth = 0;

template <typename Body>
CUresult on_stream(int device, CUstream handle, Body body) {
  return attempt(Visit("an operator"), [&](Driver& driver) {
    body(driver, find_stream_of(driver, driver.device_index(device), handle));
  });
}

Footprint on_host(std::span<const std::byte> bytes) {
  const Range range{std::bit_cast<std::uint64_t>(bytes.data()), bytes.size()};
  return {range, {{range, std::byte{0}, nullptr}}};
}

}  // namespace

void start_operators() {
  Visit().driver().scheduler.remember_unawaited_work();
  have_started = true;
}

void enter_operator() {
  ++depth;
}

void leave_operator() {
  --depth;
}

bool is_launch_stray() {
  return have_started && depth == 0;
}

void throw_not_modelled(std::string_view feature) {
  throw std::runtime_error(std::string("the simulated GPU does not model ").append(feature));
}

CUresult queue_read(int device, CUstream stream, CUdeviceptr address, std::span<std::byte> bytes) {
  return on_stream(device, stream, [&](Driver& driver, Stream& found) {
    const Range range{address, bytes.size()};
    enqueue(driver, found, {.source = {range}, .bad_address = CUDA_ERROR_ILLEGAL_ADDRESS});
    driver.scheduler.run_ahead(found.position.clock);
    on_host(bytes).copy_from(driver.memory.resolve(
        range, found.context->device, driver_model::Access::read, CUDA_ERROR_ILLEGAL_ADDRESS));
  });
}

CUresult queue_write(int device, CUstream stream, CUdeviceptr address,
                     std::span<const std::byte> bytes) {
  const auto staged = std::make_shared<std::vector<std::byte>>(bytes.begin(), bytes.end());
  // The effect runs once, and its entry may stay in the queue for long after.
  const auto write = [staged](const Footprint& target, const Footprint& /*source*/) {
    target.copy_from(on_host(std::exchange(*staged, {})));
  };
  return on_stream(device, stream, [&](Driver& driver, Stream& found) {
    enqueue(driver, found,
            {.target = {{address, bytes.size()}},
             .effect = write,
             .bad_address = CUDA_ERROR_ILLEGAL_ADDRESS});
  });
}

bool is_capturing(int device, CUstream stream) {
  // The legacy stream cannot be captured, and its device may have no context yet.
  bool result = false;
  if (stream != nullptr) {
    on_stream(device, stream, [&](Driver& /*driver*/, const Stream& found) {
      result = found.position.open_capture() != nullptr;
    });
  }
  return result;
}

CUresult capture_replay(int device, CUstream stream, std::function<bool(CUstream)> replay) {
  return on_stream(device, stream, [&](Driver& driver, Stream& found) {
    driver_model::require(found.position.open_capture() != nullptr, "had no capture to join");
    enqueue(driver, found, {.replay = std::move(replay)});
  });
}

}  // namespace ullage::testing::cuda_double
