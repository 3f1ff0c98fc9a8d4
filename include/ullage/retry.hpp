#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <exception>
#include <string>
#include <string_view>
#include <type_traits>

#include "ullage/cleanup.hpp"
#include "ullage/export.h"
#include "ullage/framework.hpp"
#include "ullage/oom.hpp"

// An operation may fail by throwing, or by returning a `Result` or a `Status`. Its locals and its
// error are gone before the cleanup, and the last attempt's outcome is passed on as it is.

namespace ullage {

/// True for `std::bad_alloc`, ullage's own error, and any whose message tells of an OOM.
ULLAGE_API bool is_oom(const std::exception& error);

/// True for an OOM, unless it was the host's memory that ran out.
ULLAGE_API bool is_device_oom(const std::exception& error);

namespace detail {

/// What a warning adds if the CPU has no memory but the GPU's. Otherwise it is empty.
ULLAGE_API std::string fallback_caveat();

ULLAGE_API void warn_of_fallback(std::string_view error);
ULLAGE_API void warn_of_smaller_batch(std::string_view error, std::size_t from, std::size_t to);

template <typename T>
concept Fallible = requires(const T& outcome) {
  outcome.ok();
  { outcome.error() } -> std::convertible_to<const std::exception&>;
};

/// Calls `first`, and then `second` if that failed in a way that `deserves_retry`.
template <typename First, typename Judge, typename Second>
// NOLINTNEXTLINE(misc-no-recursion): `fit_batch` recurses, once for each halving.
std::invoke_result_t<First> retry_if(First first, Judge deserves_retry, Second second) {
  try {
    if constexpr (Fallible<std::invoke_result_t<First>>) {
      auto outcome = first();
      if (outcome.ok() || !deserves_retry(outcome.error())) {
        return outcome;
      }
    } else {
      return first();
    }
  } catch (const std::exception& error) {
    if (!deserves_retry(error)) {
      throw;
    }
  }
  return second();
}

}  // namespace detail

struct FallbackOptions {
  bool use_gpu = true;
  bool fallback_to_cpu = true;
  bool cleanup_after = true;  ///< After a device's OOM it cleans up either way.
};

/// Calls `operation(use_gpu)`. If the device runs out of memory, it cleans up and calls
/// `operation(false)`. Without a GPU it only makes the first call.
template <std::invocable<bool> Operation>
std::invoke_result_t<Operation&, bool> safe_gpu_operation(Operation operation,
                                                          FallbackOptions options = {}) {
  const auto has_gpu = [] {
    const Result<std::optional<std::string>> gpu = current_gpu();
    return gpu && gpu->has_value();
  };
  if (!options.use_gpu || !has_gpu()) {
    return operation(options.use_gpu);
  }
  std::optional<GpuMemoryGuard> guard;
  if (options.cleanup_after) {
    guard.emplace();
  }
  const auto deserves_retry = [&](const std::exception& error) {
    if (!is_device_oom(error)) {
      return false;
    }
    if (!guard) {
      guard.emplace();
    }
    if (options.fallback_to_cpu) {
      detail::warn_of_fallback(error.what());
    }
    return options.fallback_to_cpu;
  };
  const auto on_cpu = [&]() -> decltype(auto) {
    guard.reset();
    return operation(false);
  };
  return detail::retry_if([&]() -> decltype(auto) { return operation(true); }, deserves_retry,
                          on_cpu);
}

/// Calls `operation(batch_size)`. For as long as memory runs out, on a device or on the host, it
/// cleans up and tries half the size, down to `minimum`.
template <std::invocable<std::size_t> Operation>
// NOLINTNEXTLINE(misc-no-recursion)
std::invoke_result_t<Operation&, std::size_t> fit_batch(Operation&& operation,
                                                        std::size_t batch_size,
                                                        std::size_t minimum = 1) {
  const std::size_t smaller = std::max({batch_size / 2, minimum, std::size_t{1}});
  const auto deserves_retry = [&](const std::exception& error) {
    const bool retries = smaller < batch_size && is_oom(error);
    if (retries) {
      detail::warn_of_smaller_batch(error.what(), batch_size, smaller);
    }
    return retries;
  };
  const auto with_less = [&]() -> decltype(auto) {  // NOLINT(misc-no-recursion)
    cleanup_gpu_memory();
    return fit_batch(operation, smaller, minimum);
  };
  return detail::retry_if([&]() -> decltype(auto) { return operation(batch_size); }, deserves_retry,
                          with_less);
}

}  // namespace ullage
