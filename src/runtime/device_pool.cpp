#include "runtime/device_pool.hpp"

#include <fmt/format.h>

#include "backend/host/host_backend.hpp"
#include "core/errors.hpp"
#include "core/size_text.hpp"
#include "core/weak_list.hpp"
#include "runtime/caches.hpp"
#include "runtime/devices.hpp"
#include "runtime/host_pools.hpp"
#include "runtime/limits.hpp"

namespace ullage::detail {
namespace {

// Made in advance, and never destroyed, for when the heap cannot hold a fuller message.
const Error& terse_refusal = *new Error(ErrorCode::out_of_memory, "out of memory");
const Error& terse_bad_free = *new Error(ErrorCode::invalid_free, "cannot free that address");

WeakList<DevicePool>& all_pools = *new WeakList<DevicePool>;

AnyBackend backend_of(const Memory& memory) {
  return std::visit([](const auto& backend) { return AnyBackend(backend.get()); }, memory);
}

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

Status check(const PoolOptions& options) {
  if (options.kind < MemoryKind::device || options.kind > MemoryKind::shareable) {
    return Error(ErrorCode::invalid_argument,
                 "that is no kind of memory that this libullage knows");
  }
  if (options.budget_bytes == 0U) {
    return Error(ErrorCode::invalid_argument,
                 "a budget of 0 bytes could hold nothing; leave it unset for no budget");
  }
  if (options.spill && options.kind != MemoryKind::device) {
    return Error(ErrorCode::invalid_argument, "only the device's own kind of memory can spill");
  }
  return options.budget_bytes > kMaxSize ? overflow("a budget", *options.budget_bytes) : Status();
}

/// Managed memory is left out: it is not locked, and may stay on the device.
RoomCheck room_check_for(const DeviceInfo& device, MemoryKind kind) {
  const bool is_locked_in_host =
      kind == MemoryKind::pinned || (device.unified && kind != MemoryKind::managed);
  return is_locked_in_host && !device.is_cpu ? check_host_has_room : has_any_room;
}

Error not_live() {
  return {ErrorCode::invalid_argument, "the block has been freed, or is another pool's"};
}

}  // namespace

Result<std::shared_ptr<DevicePool>> DevicePool::create(const PoolOptions& options,
                                                       const std::optional<RunSettings>& run) {
  if (const Status status = check(options); !status) {
    return status.error();
  }
  const Result<DeviceState*> device = find_device(options.device);
  const Result<OpenDevice*> open = device ? (*device)->open() : device.error();
  if (!open) {
    return open.error();
  }
  Result<Memory> memory =
      (*open)->context->open_memory({.kind = options.kind,
                                     .virtual_memory = options.virtual_memory,
                                     .budget = options.budget_bytes.value_or(kUnlimited),
                                     .check_room = room_check_for((*device)->info(), options.kind),
                                     .huge_pages = options.huge_pages});
  if (!memory) {
    return with_prefix("cannot make that pool on " + options.device, memory.error());
  }
  Result<std::unique_ptr<NextTier>> next_tier =
      options.spill ? NextTier::open((*device)->info(), *(*open)->context, *options.spill)
                    : std::unique_ptr<NextTier>();
  if (!next_tier) {
    return with_prefix(options.device + " cannot spill", next_tier.error());
  }
  auto made = std::make_unique<DevicePool>(**device, **open, std::move(*memory),
                                           std::move(*next_tier), options, run);
  const std::shared_ptr<DevicePool> pool(made.release(), destroy);
  all_pools.add(pool);
  return pool;
}

std::vector<std::shared_ptr<DevicePool>> DevicePool::living() {
  return all_pools.living();
}

DevicePool::DevicePool(DeviceState& device, OpenDevice& open, Memory memory,
                       std::unique_ptr<NextTier> next_tier, const PoolOptions& options,
                       const std::optional<RunSettings>& run)
    : device_(device),
      context_(*open.context),
      streams_(device.is_host() ? nullptr : &open.streams),
      kind_(options.kind),
      own_budget_(options.budget_bytes.value_or(kUnlimited)),
      memory_(std::move(memory)),
      next_tier_(std::move(next_tier)),
      follower_(next_tier_ ? std::make_unique<LimitFollower>(*this) : nullptr),
      spill_folder_(options.spill ? options.spill->folder : std::nullopt),
      reporter_(run ? std::make_unique<RunReporter>(*run, options.budget_bytes) : nullptr),
      engine_(make_engine(options)),
      transfers_({.engine = engine_,
                  .context = context_,
                  .streams = streams_,
                  .staging = device.is_host() ? nullptr : &open.staging,
                  .is_pinned = kind_ == MemoryKind::pinned}) {
  device_.add(*this);
  static_cast<void>(engine_.set_limit(current_limit()));
}

DevicePool::~DevicePool() {
  device_.remove(*this);
  for (DeviceStreams* peer : peers_) {
    static_cast<void>(peer->synchronize_unless_capturing());
  }
}

Result<Block> DevicePool::allocate(Request request, Stream stream) {
  if (const Status status = check(request); !status) {
    return status.error();
  }
  if (request.size == 0) {
    return Block();
  }
  const Tag tag = is_in_device_memory() ? ThreadTag::get() : kNoTag;
  const Result<Block, Refusal> block = engine_.allocate(request, stream, {.tag = tag});
  return block ? Result<Block>(*block) : describe(block.error());
}

Error DevicePool::describe(const Refusal& refusal) const noexcept {
  try {
    const std::string name = display_name();
    return describe_refusal(refusal, {.device = name,
                                      .budget_set_by = budget_set_by(refusal),
                                      .inherited_live = inherited_live_,
                                      .has_virtual_memory = has_virtual_memory(),
                                      .has_capture = streams_ != nullptr && streams_->has_capture(),
                                      .is_under_run = serves_ullage_run()});
  } catch (const std::bad_alloc&) {
    return terse_refusal;
  }
}

Error DevicePool::bad_free(FreeOutcome outcome, Address address, Stream stream) const noexcept {
  try {
    if (outcome != FreeOutcome::bad_stream) {
      return describe_bad_free(outcome, address, display_name());
    }
    const Result<StreamView> view = streams_->find(stream);
    return {ErrorCode::invalid_argument,
            fmt::format("cannot free {:#x} on {}: {}", address, display_name(),
                        view ? "the stream was being captured" : view.error().what())};
  } catch (const std::bad_alloc&) {
    return terse_bad_free;
  }
}

Status DevicePool::record_stream(const Block& block, Stream stream) {
  const Result<StreamView> view = find_stream(streams_, stream);
  if (!view) {
    return view.error();
  }
  return block.size() == 0 || engine_.add_use(block, *view) ? Status() : not_live();
}

Result<NativeBlock> DevicePool::native_block(const Block& block) {
  if (block.size() == 0) {
    return NativeBlock{};
  }
  return engine_.is_live(block) ? context_.native_block(BlockAccess::range(block)) : not_live();
}

Status DevicePool::allow_access_from(DeviceState& peer) {
  if (&peer == &device_) {
    return {};
  }
  const Result<OpenDevice*> open = peer.open();
  if (!open) {
    return open.error();
  }
  const PoolEngine::Stillness still = engine_.hold_pages_still();
  peers_.insert(&(*open)->streams);
  Status status = source().allow_access_from(*(*open)->context);
  if (status && next_tier_) {
    status = source_of(next_tier_->memory()).allow_access_from(*(*open)->context);
  }
  const std::string what = fmt::format("{} cannot reach {}", peer.info().name, device_.info().name);
  return status ? status : with_prefix(what, status.error());
}

Result<SharedMemory> DevicePool::share(const Block& block) {
  if (!engine_.is_live(block)) {
    return not_live();
  }
  const PoolEngine::Stillness still = engine_.hold_pages_still();
  return source().share(BlockAccess::range(block));
}

void DevicePool::set_budget(Bytes budget) noexcept {
  own_budget_ = budget;
  if (follower_ && budget == kUnlimited) {
    follower_->distrust();
  } else {
    engine_.set_budget(budget);
  }
}

void DevicePool::expect_less_room() noexcept {
  if (follower_) {
    follower_->distrust();
  }
}

void DevicePool::add_to(OwnMemory& own) {
  if (is_in_device_memory()) {
    const Statistics figures = engine_.statistics();
    own.live += figures.live_bytes - figures.spilled_bytes - figures.paused_bytes;
    own.resident += figures.resident_bytes;
    own.untouched += device_.is_host() ? excess_over(figures.resident_bytes, bytes_present()) : 0;
  }
}

void DevicePool::distrust_streams() {
  engine_.distrust_streams([this] {
    std::vector<Fence> fences = {streams_->mark_whole_device()};
    for (DeviceStreams* peer : peers_) {
      fences.push_back(peer->mark_whole_device());
    }
    return join_fences(std::move(fences));
  });
}

Status DevicePool::wait_for_all_work() {
  if (streams_ == nullptr) {
    return {};
  }
  std::set<DeviceStreams*> devices = {streams_};
  {
    const PoolEngine::Stillness still = engine_.hold_pages_still();
    devices.insert(peers_.begin(), peers_.end());
  }
  for (DeviceStreams* device : devices) {
    if (device->has_capture()) {
      return Error(ErrorCode::invalid_argument,
                   "that waits for the device, which cannot be done during a graph's capture");
    }
    if (Status status = device->synchronize_unless_capturing(); !status) {
      return status;
    }
  }
  return engine_.wait_for_uses();
}

void DevicePool::prepare_for_capture() noexcept {
  if (is_in_device_memory()) {
    engine_.trim();
  }
}

void DevicePool::destroy(DevicePool* pool) noexcept {
  if (pool->streams_ == nullptr) {
    delete pool;
    return;
  }
  if (pool->is_inherited()) {
    return;
  }
  try {
    if (const std::shared_ptr<DeviceWideFence> graph = pool->engine_.find_open_graph()) {
      graph->after_close([pool] { destroy(pool); });
    } else {
      // Its memory can go only after a wait for the device, which would ruin a capture.
      pool->streams_->after_captures([pool] { delete pool; });
    }
  } catch (const std::bad_alloc&) {
    // It stays until the process ends.
  }
}

PoolEngine DevicePool::make_engine(const PoolOptions& options) {
  const Bytes default_budget = context_.default_budget().value_or(kUnlimited);
  EngineOptions engine{.budget = options.budget_bytes.value_or(default_budget),
                       .streams = streams_,
                       .is_host_visible = !is_in_device_memory(),
                       .sink = reporter_.get(),
                       .release_cached = [this] { release_caches(this); },
                       .reclaim = options.reclaim};
  const auto watch = [](Bytes size) { HostPools::instance().watch(size); };
  if (reporter_) {
    engine.paged = &static_cast<HostBackend&>(source());
    engine.find_requester = []() noexcept {
      const trace::PythonFrame frame = trace::innermost_python_frame();
      return Requester{address_of(trace::NativeSite::caller()) + address_of(frame.code) +
                           static_cast<std::uint64_t>(frame.offset),
                       frame.code != nullptr};
    };
    engine.before_giving_back = [this] { measure_presence(); };
    engine.kept = watch;
  } else if (device_.is_host()) {
    engine.grew = watch;
  }
  if (next_tier_) {
    engine.before_growth = [this](Bytes size) { follow_limit(size); };
    engine.next_tier = backend_of(next_tier_->memory());
    engine.spill_limit = options.spill->limit_bytes.value_or(kUnlimited);
    engine.spilled = [this](Bytes size) { note_spill(size); };
  }
  return {backend_of(memory_), engine};
}

void DevicePool::follow_limit(Bytes size) {
  try {
    const auto budget = own_budget_ == kUnlimited ? follower_->before_growth(size) : std::nullopt;
    if (budget && own_budget_ == kUnlimited) {
      engine_.set_budget(*budget);
    }
  } catch (const std::bad_alloc&) {
    // The heap has no room left, so the pool takes no more.
    engine_.set_budget(engine_.statistics().resident_bytes);
  }
}

void DevicePool::note_spill(Bytes size) noexcept {
  next_tier_->announce(device_.info().name, reporter_.get());
  if (device_.is_host()) {
    HostPools::instance().watch(kUnlimited);
  }
  try {
    if (spill_file() != nullptr) {
      const PoolEngine::Stillness still = engine_.hold_pages_still();
      next_tier_->note_handed_out(size);
    }
  } catch (const std::bad_alloc&) {
    // The next block tries again.
  }
}

FileBackend* DevicePool::spill_file() const noexcept {
  return next_tier_ ? next_tier_->file() : nullptr;
}

BudgetSetBy DevicePool::budget_set_by(const Refusal& refusal) const noexcept {
  if (own_budget_ == kUnlimited && refusal.statistics.budget_bytes == context_.default_budget()) {
    return BudgetSetBy::device;
  }
  if (own_budget_ == kUnlimited && follower_ &&
      refusal.statistics.budget_bytes < current_limit().load()) {
    return BudgetSetBy::what_is_left;
  }
  if (refusal.statistics.budget_bytes != own_budget_.load()) {
    return BudgetSetBy::scope;
  }
  return reporter_ ? BudgetSetBy::ullage_run : BudgetSetBy::pool_options;
}

bool DevicePool::is_in_device_memory() const noexcept {
  return kind_ == MemoryKind::device || kind_ == MemoryKind::shareable;
}

std::string DevicePool::display_name() const {
  const char* kind = kind_ == MemoryKind::pinned ? " (pinned)" : " (managed)";
  return device_.info().name + (is_in_device_memory() ? "" : kind);
}

}  // namespace ullage::detail
