#include "runtime/device_pool.hpp"

#include <fmt/format.h>

#include "backend/host/system_memory.hpp"
#include "runtime/device_names.hpp"
#include "runtime/host_pools.hpp"

namespace ullage::detail {
namespace {

// Made in advance, and never destroyed, for when the heap cannot hold a fuller message.
const Error& terse_refusal = *new Error(ErrorCode::out_of_memory, "out of memory");
const Error& terse_bad_free = *new Error(ErrorCode::invalid_free, "cannot free that address");

Error overflow(std::string_view what, Bytes size) {
  return {ErrorCode::invalid_argument,
          fmt::format("{} of {} bytes overflows: sizes are under 2^63, so it may have come from a "
                      "negative number",
                      what, size)};
}

Status check(Request request) {
  if (request.size > kMaxSize) {
    return overflow("a size", request.size);
  }
  if (!is_valid_alignment(request.alignment)) {
    return Error(
        ErrorCode::invalid_argument,
        fmt::format("an alignment of {} is not a power of two up to 1 GiB", request.alignment));
  }
  return {};
}

}  // namespace

Result<std::shared_ptr<DevicePool>> DevicePool::create(const PoolOptions& options,
                                                       const std::optional<RunSettings>& run) {
  if (const Status status = check_device(options.device); !status) {
    return status.error();
  }
  if (options.budget_bytes == 0U) {
    return Error(ErrorCode::invalid_argument,
                 "a budget of 0 bytes could hold nothing; leave it unset for no budget");
  }
  if (options.budget_bytes > kMaxSize) {
    return overflow("a budget", *options.budget_bytes);
  }
  return std::make_shared<DevicePool>(options, run);
}

DevicePool::DevicePool(const PoolOptions& options, const std::optional<RunSettings>& run)
    : device_(options.device),
      backend_({.huge_pages = options.huge_pages, .sample_touches = run.has_value()}),
      reporter_(run ? std::make_unique<RunReporter>(*run) : nullptr),
      engine_(backend_,
              {.budget = options.budget_bytes.value_or(kUnlimited),
               .sink = reporter_.get(),
               .reclaim = options.reclaim,
               .grew = [](Bytes resident) { HostPools::instance().note_growth(resident); }}) {
  HostPools::instance().add(*this);
}

DevicePool::~DevicePool() {
  HostPools::instance().remove(*this);
}

Result<Block> DevicePool::allocate(Request request, Stream stream) {
  if (const Status status = check(request); !status) {
    return status.error();
  }
  if (request.size == 0) {
    return Block();
  }
  const Result<Block, Refusal> block = engine_.allocate(request, stream);
  if (block) {
    return *block;
  }
  try {
    const auto budget_set_by = reporter_ ? BudgetSetBy::ullage_run : BudgetSetBy::pool_options;
    return describe_refusal(block.error(), {device_, budget_set_by, inherited_live_});
  } catch (const std::bad_alloc&) {
    return terse_refusal;
  }
}

Error DevicePool::bad_free(FreeOutcome outcome, Address address) const noexcept {
  try {
    return describe_bad_free(outcome, address, device_);
  } catch (const std::bad_alloc&) {
    return terse_bad_free;
  }
}

void DevicePool::look_for_sparse_pages() noexcept {
  if (reporter_) {
    const PoolEngine::Stillness still = engine_.hold_pages_still();
    reporter_->note_barely_written(backend_.barely_written());
  }
}

void DevicePool::measure_outside() {
  if (!reporter_) {
    return;
  }
  // The process is read first, so that pool pages touched meanwhile cannot count as outside.
  const std::uint64_t driver_calls = engine_.statistics().driver_calls;
  const Bytes resident = os::memory_of().resident();
  Bytes present = 0;
  for (const Range range : engine_.resident_ranges()) {
    present += os::bytes_present(range);
  }
  const bool pool_was_still = engine_.statistics().driver_calls == driver_calls;
  if (pool_was_still) {
    reporter_->note_outside(excess_over(resident, present));
  }
}

void DevicePool::after_fork(bool in_child) noexcept {
  engine_.after_fork();
  if (in_child) {
    const Statistics inherited = engine_.statistics();
    inherited_live_ = inherited.live_bytes;
    if (reporter_) {
      reporter_->after_fork_in_child(inherited);
    }
  }
}

}  // namespace ullage::detail
