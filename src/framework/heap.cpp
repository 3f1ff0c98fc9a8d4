// Allocating and freeing in the main pool, and what happens when memory is short.

#include "framework/heap.hpp"

#include <fmt/format.h>

#include "core/errors.hpp"
#include "runtime/devices.hpp"

namespace ullage::detail {
namespace {

HeldBlock held_as(const Block& block, Stream stream) noexcept {
  return {.address = BlockAccess::address(block),
          .requested = block.size(),
          .stream = stream,
          .arena = static_cast<std::uint32_t>(BlockAccess::arena(block))};
}

/// The table has vouched for it, so it needs no serial.
Block block_of(const HeldBlock& held) noexcept {
  return BlockAccess::make(held.address, held.requested, /*serial=*/0, held.arena);
}

}  // namespace

Heap::Heap(DeviceState& device, Bytes total)
    : device_(device), account_(GpuAccount::of(device.info().name)) {
  account_.open(total);
}

[[gnu::flatten]] void* Heap::allocate_quickly(std::size_t size, void* stream) noexcept {
  if (device_.is_inherited()) [[unlikely]] {
    return nullptr;
  }
  const Guard guard(lock_);
  if (!is_quick_ || !live_.has_room() || size > kMaxSize || ThreadTag::get() != kNoTag)
      [[unlikely]] {
    return nullptr;
  }
  const Block block = engine_->allocate_quickly({size}, {stream});
  if (block.size() == 0) [[unlikely]] {
    return nullptr;
  }
  live_.insert(held_as(block, {stream}));
  tallies_.allocated(size);
  if (report_ != nullptr) {
    report_->count_allocation(tallies_.requested_bytes());
  }
  return to_pointer(BlockAccess::address(block));
}

[[gnu::flatten]] bool Heap::deallocate(void* address) noexcept {
  // In a fork the memory is the parent's, and another of its threads may have held our lock.
  if (device_.is_inherited()) [[unlikely]] {
    return true;
  }
  std::unique_lock guard(lock_);
  const HeldBlock* block = live_.find(address_of(address));
  if (block == nullptr) [[unlikely]] {
    return false;
  }
  if (!is_quick_ || block->is_private || block->has_other_streams) [[unlikely]] {
    guard.unlock();
    return free_slowly(address_of(address));
  }
  tallies_.freed(block->requested);
  if (report_ != nullptr) {
    report_->note_live(tallies_.requested_bytes());
  }
  engine_->deallocate(block_of(*block), block->stream);
  live_.remove(*block);
  return true;
}

void* Heap::allocate(const framework::HeapRequest& request,
                     framework::HeapRefusal& refusal) noexcept {
  const Status status = open();
  Attempt attempt =
      status ? try_to_allocate(request, /*is_last_try=*/false) : Attempt{.fault = status.error()};
  const bool may_borrow = request.pool == framework::kNoPool && request.replaces == nullptr;
  if (attempt.address == 0 && !attempt.fault && may_borrow) {
    attempt.address = borrow(request.size, {request.stream});
  }
  if (attempt.address == 0 && !attempt.fault) {
    wait_for_freed_blocks();
    release_private_memory(framework::kNoPool);
    note_budget();
    attempt = try_to_allocate(request, /*is_last_try=*/true);
    const Guard guard(lock_);
    ++measured_.retries;
  }
  if (attempt.fault) {
    refusal = {.is_out_of_memory = attempt.fault->code() == ErrorCode::out_of_memory,
               .cause_and_cure = attempt.fault->what()};
  } else if (attempt.address == 0) {
    describe_failure(request.size, refusal);
    refusal.cause_and_cure += attempt.failed_spill;
  }
  return to_pointer(attempt.address);
}

void Heap::count_refusal(std::size_t size, void* stream) noexcept {
  const bool is_the_budgets = allowed_bytes() < account_.total();
  const Guard guard(lock_);
  ++measured_.refusals;
  if (report_ != nullptr) {
    report_->refused(size, {stream}, is_the_budgets ? "budget" : "device");
  }
}

void Heap::empty_cache(PoolId pool) noexcept {
  if (!is_usable() || streams_->has_capture()) {
    return;
  }
  wait_for_freed_blocks();
  release_private_memory(pool);
  engine_->trim();
  const Guard guard(lock_);
  recount_reserved();
}

void Heap::set_limit(std::size_t bytes) noexcept {
  limit_ = bytes;
  enforce_budget();
}

std::size_t Heap::largest_block() noexcept {
  if (!open()) {
    return 0;
  }
  catch_up();
  // Spill is left out: a workspace there would make the fastest kernel the slowest.
  const Statistics pool = engine_->statistics();
  const Bytes most =
      std::min(pool.budget_bytes.value_or(kUnlimited), pool.resident_bytes + free_on_device());
  return round_down(excess_over(most, pool.resident_bytes - pool.idle_bytes), 2 * kMiB);
}

std::string Heap::allow_access_from(int device) noexcept {
  const Result<DeviceState*> peer = find_device(fmt::format("cuda:{}", device));
  Status status = peer ? open() : peer.error();
  if (status) {
    status = pool_->allow_access_from(**peer);
  }
  if (status && *peer != &device_) {
    status = plain_segments_->allow_access_from(*(*(*peer)->open())->context);
  }
  return status ? "" : status.error().what();
}

void Heap::follow_budget() {
  if (!is_usable()) {
    return;
  }
  if (account_.is_watched()) {
    account_.measure();
  }
  note_budget();
}

void Heap::note_budget() {
  pool_->expect_less_room();
  const Bytes allowed = allowed_to_pool();
  if (allowed != budget_in_force_ || engine_->resident() > allowed || engine_->has_unused_spill()) {
    set_behind(true);
  }
}

void Heap::enforce_budget() {
  follow_budget();
  catch_up();
}

void Heap::catch_up() {
  if (!is_behind_ || !is_usable()) {
    return;
  }
  set_behind(false);
  const Bytes allowed = allowed_to_pool();
  pool_->set_budget(allowed);
  budget_in_force_ = allowed;
  engine_->release_unused_spill();
  // Idle memory would otherwise be used again, past the budget.
  if (engine_->resident() > allowed) {
    engine_->trim();
  }
}

void Heap::set_behind(bool is_behind) {
  const Guard guard(lock_);
  is_behind_ = is_behind;
  choose_path();
}

Status Heap::open() {
  if (device_.is_inherited()) {
    return forked_error();
  }
  if (is_open_) {
    return {};
  }
  const std::lock_guard opening(slow_mutex_);
  if (is_open_) {
    return {};
  }
  const Result<std::shared_ptr<DevicePool>> pool = device_.shared_pool();
  if (!pool) {
    return pool.error();
  }
  streams_ = &(*device_.open())->streams;
  Result<std::unique_ptr<StreamHold>> own = streams_->create();
  if (!own) {
    return own.error();
  }
  Result<Memory> slabs = (*device_.open())->context->open_memory({.virtual_memory = false});
  if (!slabs) {
    return slabs.error();
  }
  plain_segments_ =
      std::make_shared<PlainSegments>(std::get<std::unique_ptr<SlabBackend>>(std::move(*slabs)));
  pool_ = *pool;
  pool_->distrust_streams();
  segment_stream_ = (*own)->timeline().stream();
  holds_[segment_stream_.handle] = std::move(*own);
  GpuReport* report = account_.start_report(GpuAllocator::ullage);
  {
    const Guard guard(lock_);
    engine_ = &pool_->engine();
    report_ = report;
    choose_path();
  }
  account_.set_allocator([this] {
    const PoolEngine::Stillness pages = engine_->hold_pages_still();
    return GpuAccount::Reserved{pages.resident + beside_pool_,
                                pages.driver_calls + changes_beside_pool_};
  });
  is_open_ = true;
  enforce_budget();
  return {};
}

bool Heap::is_usable() const noexcept {
  return is_open_ && !device_.is_inherited();
}

bool Heap::hold(Stream stream) {
  const std::lock_guard guard(slow_mutex_);
  if (stream == Stream{} || holds_.contains(stream.handle)) {
    return true;
  }
  // It fails while the stream is being captured.
  Result<std::unique_ptr<StreamHold>> held = streams_->hold(stream);
  if (held) {
    holds_[stream.handle] = std::move(*held);
  }
  return held.ok();
}

Heap::Attempt Heap::try_to_allocate(const framework::HeapRequest& request, bool is_last_try) {
  if (request.size > kMaxSize / 2) {
    return {};
  }
  collect_finished();
  catch_up();
  if (request.replaces != nullptr) {
    return allocate_replacement(request, is_last_try);
  }
  const Stream stream{request.stream};
  if (request.pool == framework::kNoPool && request.stream_lasts && hold(stream)) {
    return allocate_in_main_pool(request.size, stream, /*may_spill=*/is_last_try);
  }
  return allocate_in_private_pool(request.size, stream, request.pool,
                                  is_last_try ? Effort::use_the_pool : Effort::none);
}

Heap::Attempt Heap::allocate_in_main_pool(Bytes size, Stream stream, bool may_spill) {
  const Result<Block, Refusal> block = take_from_pool(size, stream, {ThreadTag::get(), may_spill});
  if (!block) {
    return failure_of(block.error());
  }
  const Guard guard(lock_);
  recount_if_changed();
  admit(held_as(*block, stream));
  report_if_spilled(*block, stream);
  return {BlockAccess::address(*block)};
}

Result<Block, Refusal> Heap::take_from_pool(Bytes size, Stream stream, Terms terms) {
  const Block quick = terms.tag == kNoTag ? engine_->allocate_quickly({size}, stream) : Block();
  if (quick.size() != 0) {
    return quick;
  }
  // A library may have grown since the pool was given its budget, or a `MemPool` gone to sleep.
  constexpr Bytes kMostRounding = 32 * kMiB;
  account_.measure_if_near_budget(size + kMostRounding);
  if (allowed_to_pool() != budget_in_force_) {
    note_budget();
    catch_up();
  }
  const Bytes resident = engine_->resident();
  Result<Block, Refusal> block = engine_->allocate({size}, stream, terms);
  if (!block || engine_->resident() <= resident + size + kMostRounding ||
      account_.has_room_for(0)) {
    return block;
  }
  // The pool took headroom too, for which the libraries have left no room.
  note_budget();
  engine_->deallocate(*block, stream);
  catch_up();
  return engine_->allocate({size}, stream, terms);
}

Heap::Attempt Heap::failure_of(const Refusal& refusal) {
  const bool is_fault = refusal.shortage.kind == Shortage::Kind::fault;
  return {.fault = is_fault ? refusal.shortage.driver_error : std::nullopt,
          .failed_spill = describe_failed_spill(refusal, /*is_under_run=*/true)};
}

void Heap::describe_failure(Bytes size, framework::HeapRefusal& refusal) {
  account_.measure();
  GpuShortage shortage{.requested = size};
  if (limit_ != kUnlimited) {
    shortage.fraction_limit = limit_;
  }
  if (const Bytes budget = engine_->statistics().budget_bytes.value_or(kUnlimited);
      budget < allowed_to_pool()) {
    shortage.scope_limit = budget;
  }
  const Bytes free = free_on_device();
  {
    const Guard guard(lock_);
    recount_reserved();
    const Statistics pool = engine_->statistics();
    // What is idle could have gone, so it is no part of the cause.
    const Bytes idle = streams_->has_capture() ? 0 : pool.idle_bytes;
    shortage.free = free + idle;
    shortage.live = excess_over(tallies_.live_bytes(), pool.spilled_bytes + pool.paused_bytes);
    shortage.reserved =
        excess_over(static_cast<Bytes>(measured_.reserved_bytes[kAllSizes].current), away_ + idle);
    shortage.in_private_pools = unused_in_private_pools();
  }
  refusal = {.is_out_of_memory = true,
             .cause_and_cure = describe_shortage(account_.complete(shortage)),
             .allowed_bytes = std::min(allowed_bytes(), account_.total()),
             .free_bytes = free};
}

Bytes Heap::free_on_device() {
  const Result<DeviceMemory> memory = device_.memory();
  return memory ? memory->free_bytes.value_or(0) : 0;
}

Bytes Heap::allowed_bytes() const {
  return std::min(limit_.load(), account_.room());
}

Bytes Heap::allowed_to_pool() const {
  const Bytes allowed = allowed_bytes();
  return allowed == kUnlimited ? allowed : excess_over(allowed, beside_pool_);
}

void Heap::admit(const HeldBlock& block) noexcept {
  live_.make_room();
  live_.insert(block);
  tallies_.allocated(block.requested);
  if (report_ != nullptr) {
    report_->count_allocation(tallies_.requested_bytes());
  }
  tell(Change::allocated, block);
}

void Heap::report_if_spilled(const Block& block, Stream stream) noexcept {
  if (report_ != nullptr && engine_->purpose_of(block).tier == Tier::spill) {
    report_->spilled(BlockAccess::address(block), engine_->spill_figures().live, stream);
  }
}

[[gnu::noinline]] bool Heap::free_slowly(Address address) {
  std::unique_lock guard(lock_);
  const HeldBlock* found = live_.find(address);
  if (found == nullptr) {
    return false;
  }
  const HeldBlock block = *found;
  live_.remove(*found);
  tallies_.freed(block.requested);
  if (report_ != nullptr) {
    report_->note_live(tallies_.requested_bytes());
  }
  tell(Change::freed, block);
  if (block.has_other_streams) {
    begin_waiting(block, std::move(guard));
  } else {
    make_reusable(block);
  }
  return true;
}

void Heap::make_reusable(const HeldBlock& block) {
  tell(Change::reusable, block);
  if (!block.is_private) {
    engine_->deallocate(block_of(block), block.stream);
  } else if (PrivatePool* pool = owner_of(block.address).second) {
    pool->free(Range::sized(block.address, counted_size(block.requested)));
  }
}

}  // namespace ullage::detail
