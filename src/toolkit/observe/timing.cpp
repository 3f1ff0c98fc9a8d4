#include "ullage/timing.hpp"

#include <algorithm>
#include <ctime>

#include <fmt/format.h>

#include "core/text.hpp"
#include "ullage/framework.hpp"

namespace ullage {
namespace {

using Seconds = std::chrono::duration<double>;
using Value = GpuCallbackTiming::Value;

double counter_now() noexcept {
  return Seconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

std::string utc_now() {
  const auto now = std::chrono::system_clock::now();
  const auto whole = std::chrono::floor<std::chrono::seconds>(now);
  const std::time_t seconds = std::chrono::system_clock::to_time_t(whole);
  std::tm utc{};
  ::gmtime_r(&seconds, &utc);
  return fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}.{:06}+00:00", utc.tm_year + 1900,
                     utc.tm_mon + 1, utc.tm_mday, utc.tm_hour, utc.tm_min, utc.tm_sec,
                     std::chrono::floor<std::chrono::microseconds>(now - whole).count());
}

double to_microseconds(double seconds) {
  return detail::round_to_decimals(seconds, 6);
}

Value duration_value(std::optional<double> seconds) {
  return seconds ? Value(to_microseconds(*seconds)) : Value();
}

Value text_value(const std::optional<std::string>& text) {
  return text ? Value(*text) : Value();
}

std::optional<std::string> synchronize_or_say_why(std::string_view when) {
  const Status status = synchronize_gpus();
  if (status) {
    return std::nullopt;
  }
  return fmt::format("{}{}", when, status.error().what());
}

}  // namespace

double GpuCallbackTiming::elapsed() const noexcept {
  return std::max(0.0, counter_now() - callback_entry_perf_counter);
}

double GpuCallbackTiming::checkpoint(const std::string& name) {
  const double seconds = elapsed();
  for (auto& [known, stored] : checkpoints) {
    if (known == name) {
      stored = seconds;
      return seconds;
    }
  }
  checkpoints.emplace_back(name, seconds);
  return seconds;
}

std::vector<std::pair<std::string, Value>> GpuCallbackTiming::to_dict(
    std::optional<double> body_seconds) const {
  Checkpoints rounded = checkpoints;
  for (auto& [name, seconds] : rounded) {
    seconds = to_microseconds(seconds);
  }
  return {
      {"measurement_schema", text_value("ullage-gpu-callback-timing-v1")},
      {"measurement_boundary",
       text_value("server callback entry through summary-finalization checkpoint")},
      {"dispatch_mode", dispatch_mode},
      {"callback_entry_utc", callback_entry_utc},
      {"cuda_available_at_entry", cuda_available_at_entry},
      {"cuda_initial_sync_seconds", duration_value(cuda_initial_sync_seconds)},
      {"callback_entry_to_cuda_ready_seconds",
       duration_value(callback_entry_to_cuda_ready_seconds)},
      {"cuda_ready_utc", text_value(cuda_ready_utc)},
      {"cuda_ready_status", cuda_ready_status},
      {"cuda_ready_error", text_value(cuda_ready_error)},
      {"checkpoints_seconds_from_callback_entry", rounded},
      {"gpu_callback_body_seconds", duration_value(body_seconds.value_or(elapsed()))},
      {"browser_click_to_callback_seconds", Value()},
      {"browser_click_to_callback_status",
       text_value("unavailable-by-design-no-frontend-timestamp")},
      {"zerogpu_queue_allocation_wait_seconds", Value()},
      {"zerogpu_queue_allocation_wait_status",
       text_value("unavailable-by-design-outside-decorated-callback")},
  };
}

GpuCallbackTiming start_gpu_callback_timing(std::string_view dispatch_mode) {
  GpuCallbackTiming timing{.callback_entry_perf_counter = counter_now(),
                           .callback_entry_utc = utc_now(),
                           .cuda_ready_status = "cuda-unavailable",
                           .dispatch_mode = std::string(dispatch_mode)};
  const Result<std::optional<std::string>> gpu = current_gpu();
  if (!gpu) {
    timing.cuda_ready_error = gpu.error().what();
  } else if (*gpu) {
    timing.cuda_available_at_entry = true;
    const double start = counter_now();
    timing.cuda_ready_error = synchronize_or_say_why("");
    timing.cuda_initial_sync_seconds = counter_now() - start;
    timing.cuda_ready_status =
        timing.cuda_ready_error ? "initial-sync-failed" : "ready-after-synchronize";
  }
  timing.callback_entry_to_cuda_ready_seconds = timing.elapsed();
  timing.cuda_ready_utc = utc_now();
  return timing;
}

SynchronizedClock::SynchronizedClock(bool use_cuda)
    : use_cuda_(use_cuda),
      first_error_(use_cuda ? synchronize_or_say_why("pre:") : std::nullopt),
      start_(std::chrono::steady_clock::now()) {}

WallTime SynchronizedClock::stop() const {
  const std::optional<std::string> second_error =
      use_cuda_ ? synchronize_or_say_why("post:") : std::nullopt;
  const double seconds = Seconds(std::chrono::steady_clock::now() - start_).count();
  if (first_error_ && second_error) {
    return {seconds, *first_error_ + "; " + *second_error};
  }
  return {seconds, first_error_ ? first_error_ : second_error};
}

}  // namespace ullage
