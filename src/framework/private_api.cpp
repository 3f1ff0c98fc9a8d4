#include "framework/private_api.h"

#include <map>
#include <mutex>

#include <fmt/format.h>

#include "advise/explain/figures.hpp"
#include "advise/explain/log_reader.hpp"
#include "framework/heap.hpp"
#include "runtime/c_types.hpp"
#include "runtime/devices.hpp"
#include "runtime/handle_access.hpp"
#include "runtime/library_copies.hpp"

namespace ullage::detail {
namespace {

const char* keep_for_thread(std::string text) {
  thread_local std::string kept;
  kept = std::move(text);
  return kept.c_str();  // NOLINT(clang-analyzer-cplusplus.InnerPointer): it outlives the call
}

std::optional<Bytes> if_known(std::uint64_t size) {
  return size != kUnlimited ? std::optional(size) : std::nullopt;
}

std::mutex& heaps_mutex = *new std::mutex;
std::map<int, Heap>& heaps = *new std::map<int, Heap>;

}  // namespace

}  // namespace ullage::detail

using namespace ullage;
using namespace ullage::detail;

extern "C" {

/// See `framework::FindHeap`.
ULLAGE_API framework::TensorHeap* ullage_private_heap(int index, std::size_t total,
                                                      std::string& reason) {
  const Status is_first = check_this_is_the_first_copy();
  const Result<DeviceState*> device =
      is_first ? find_device(fmt::format("cuda:{}", index)) : is_first.error();
  if (!device) {
    reason = device.error().what();
    return nullptr;
  }
  const std::lock_guard guard(heaps_mutex);
  return &heaps.try_emplace(index, **device, total).first->second;
}

const char* ullage_private_check_budget(const char* device, const char* size) {
  const Status status = check_gpu_budget(device, size);
  return status ? nullptr : keep_for_thread(status.error().what());
}

void ullage_private_set_budget(const char* device, const char* size) {
  set_gpu_budget(device, size);
}

void ullage_private_bind_bare_budget() {
  give_bare_budget_to_gpus();
}

void ullage_private_say(const char* topic, const char* message) {
  say_once_in_run(topic, message);
}

const char* ullage_private_run_option(const char* name) {
  const Result<std::optional<RunSettings>> run = RunSettings::from_environment();
  if (!run || !*run) {
    return nullptr;
  }
  const bool is_allocator = std::string_view(name) == "allocator";
  const std::optional<std::string>& value = is_allocator ? (*run)->allocator : (*run)->bare_budget;
  if (value) {
    return keep_for_thread(*value);
  }
  return is_allocator && (*run)->spill ? "ullage" : nullptr;
}

int ullage_private_is_spilled(ullage_pool* pool, const ullage_block* block) {
  const Purpose purpose = HandleAccess::state(pool->pool).engine().purpose_of(block_of(block));
  return purpose.tier == Tier::spill ? 1 : 0;
}

void ullage_private_follow_budgets() {
  const std::lock_guard guard(heaps_mutex);
  for (auto& [index, heap] : heaps) {
    heap.follow_budget();
  }
}

int ullage_private_has_virtual_memory(const char* device) {
  const Result<DeviceState*> found = find_device(device);
  return found && (*found)->driver().try_virtual_memory() ? 1 : 0;
}

std::uint64_t ullage_private_measure_process(const char* device) {
  return GpuAccount::of(device).measure_process().value_or(kUnlimited);
}

std::uint64_t ullage_private_room(const char* device, std::uint64_t total, std::uint64_t process,
                                  std::uint64_t reserved) {
  GpuAccount& account = GpuAccount::of(device);
  account.set_total(total);
  account.note_process(if_known(process).value_or(0), reserved);
  return account.room();
}

const char* ullage_private_explain(const char* device, const char* message,
                                   std::uint64_t fraction_limit) {
  LogReader reader;
  reader.read(message);
  const std::optional<OomMessage> found = reader.finish();
  const OomFigures figures = found ? read_figures(*found) : OomFigures{};
  if (!figures.requested || !figures.allocated || !figures.free) {
    return nullptr;
  }
  GpuAccount& account = GpuAccount::of(device);
  const GpuShortage shortage{.requested = *figures.requested,
                             .live = *figures.allocated,
                             .reserved = *figures.allocated + figures.cached,
                             .free = *figures.free,
                             .fraction_limit = if_known(fraction_limit),
                             .is_pytorchs_allocator = true};
  return keep_for_thread(describe_shortage(account.complete(shortage)));
}

}  // extern "C"
