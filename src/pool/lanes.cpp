#include "pool/lanes.hpp"

#include <utility>

namespace ullage::detail {

Lanes::Lanes(Arenas& arenas, Bytes granule, DeviceStreams* streams)
    : arenas_(arenas), streams_(streams) {
  for (std::atomic<Address>& guess : guesses_) {
    guess = no_guess();
  }
  add_lane({}, granule);
  small(0).lock.unlock();
  large(0).lock.unlock();
}

std::optional<std::size_t> Lanes::take(const StreamView& view, Purpose purpose, Bytes granule) {
  const std::optional<std::size_t> lane = find_or_make(view, purpose, granule);
  if (!lane) {
    return std::nullopt;
  }
  close_hot_path(*lane);
  lanes_[*lane].timeline = view.timeline;
  lanes_[*lane].graph = view.state.graph;
  if (view.state.is_held && (purpose == Purpose{} || purpose.owner == Owner::framework)) {
    open_hot_path(*lane, view);
  }
  return lane;
}

void Lanes::separate_thread(Stream stream, std::size_t shared, Bytes granule) {
  const bool is_plain = streams_ == nullptr || (knows_every_use() && !lanes_[shared].graph &&
                                                small(shared).hot_stream.is(stream));
  if (!is_plain || thread_lanes_.find(stream) || lanes_.size() >= kCapacity / 2) {
    return;
  }
  if (thread_lanes_.is_full()) {
    thread_lanes_.take_over_one(stream);
    return;
  }
  const std::size_t lane = add_lane({}, granule);
  lanes_[lane].timeline = lanes_[shared].timeline;
  lanes_[lane].is_one_threads = true;
  // A loan stops every thread, which is too dear for a few tiny blocks.
  small(lane).live.unlent_share = 64 * kKiB;
  small(lane).live.peak_share = small(lane).live.unlent_share;
  thread_lanes_.add(stream, lane);
}

std::size_t Lanes::take_by_handle(Stream stream, Bytes granule) {
  if (const std::size_t lane = guess(stream); lane != kNoLane) {
    return lane;
  }
  if (lanes_.size() >= kMostLanesByHandle) {
    lane_for_others_ = 0;
    return 0;
  }
  const std::size_t lane = add_lane({}, granule);
  guesses_[lane] = address_of(stream.handle);
  return lane;
}

bool Lanes::belongs_to(std::size_t lane, const StreamView& view) const noexcept {
  const Lane& record = lanes_[lane];
  if (!record.timeline || record.graph != view.state.graph) {
    return false;
  }
  // A stream that is held only for its captures has a new timeline for each.
  return record.graph ? record.timeline->id() == view.timeline->id()
                      : record.timeline == view.timeline;
}

void Lanes::note_free(std::size_t lane, const StreamView& view) {
  if (view.state.is_held) {
    small(lane).has_unmarked_frees = true;
  } else {
    set_fence(lane, mark_free(view));
  }
}

Fence Lanes::mark_free(const StreamView& view) const {
  return knows_every_use() || view.state.graph
             ? streams_->mark(*view.timeline, /*was_just_found=*/true)
             : mark_all_work();
}

void Lanes::poll() {
  for (std::size_t lane = 0; lane < lanes_.size(); ++lane) {
    poll(lane);
  }
}

void Lanes::poll_for(std::size_t growing) {
  // A lane that has to grow after giving is still in use, and would only take its memory back.
  large(growing).keeps_memory = large(growing).has_donated;
  for (std::size_t lane = 0; lane < lanes_.size(); ++lane) {
    Arena& arena = large(lane);
    const bool may_give = knows_every_use() && lane != growing && !arena.keeps_memory &&
                          arena.placement.has_idle_span(kMiB);
    if (may_give) {
      mark(lane);
    }
    poll(lane);
    arena.is_donor = may_give && !arena.is_busy;
  }
}

void Lanes::list_fences(std::vector<Fence>& fences) {
  for (std::size_t lane = 0; lane < lanes_.size(); ++lane) {
    mark(lane);
    if (lanes_[lane].fence) {
      fences.push_back(lanes_[lane].fence);
    }
  }
}

void Lanes::list_graphs(std::vector<Fence>& fences) const {
  for (const Lane& record : lanes_) {
    if (record.graph) {
      fences.push_back(record.graph);
    }
  }
}

bool Lanes::is_kept_for_graph(std::size_t lane) const noexcept {
  return lanes_[lane].graph && lanes_[lane].graph->is_open();
}

std::optional<std::size_t> Lanes::find_or_make(const StreamView& view, Purpose purpose,
                                               Bytes granule) {
  const auto suits = [&](std::size_t lane) {
    return small(lane).serves(purpose) && (!view.timeline || belongs_to(lane, view));
  };
  const auto own = view.timeline ? lane_of_thread(view.timeline->stream()) : std::nullopt;
  if (own && suits(*own)) {
    return own;
  }
  for (std::size_t lane = 0; lane < lanes_.size(); ++lane) {
    if (suits(lane) && !lanes_[lane].is_one_threads) {
      return lane;
    }
  }
  if (const std::optional<std::size_t> spare = find_spare(purpose)) {
    return spare;
  }
  const std::size_t most = purpose.tag == kNoTag ? kCapacity : kCapacity - kLanesKeptFromTags;
  return lanes_.size() < most ? std::optional(add_lane(purpose, granule)) : std::nullopt;
}

std::optional<std::size_t> Lanes::find_spare(Purpose purpose) {
  for (std::size_t lane = 0; lane < lanes_.size(); ++lane) {
    if (!may_be_spare(lane, purpose)) {
      continue;
    }
    mark(lane);
    poll(lane);
    if (lanes_[lane].graph || lanes_[lane].fence || has_unmarked_frees(lane)) {
      continue;
    }
    thread_lanes_.remove(lane);
    lanes_[lane].is_one_threads = false;
    small(lane).live.unlent_share = 0;
    large(lane).has_donated = false;
    large(lane).keeps_memory = false;
    if (!small(lane).serves(purpose)) {
      small(lane).purpose.tag = purpose.tag;
      large(lane).purpose.tag = purpose.tag;
    }
    return lane;
  }
  return std::nullopt;
}

bool Lanes::may_be_spare(std::size_t lane, Purpose purpose) const {
  const bool is_empty = small(lane).live.bytes == 0 && large(lane).live.bytes == 0;
  if (!small(lane).serves(purpose)) {
    const bool both_have_tags = purpose.tag != kNoTag && small(lane).purpose.tag != kNoTag;
    return both_have_tags && small(lane).purpose.owner == purpose.owner && is_empty &&
           small(lane).state == ArenaState::active;
  }
  const Lane& record = lanes_[lane];
  const bool is_abandoned = !record.timeline || record.timeline->has_ended();
  // A stream that is not held may be gone, and nothing would say so.
  const bool may_be_abandoned = is_abandoned || (is_empty && !record.timeline->state().is_held);
  return may_be_abandoned || record.graph || lanes_.size() == kCapacity;
}

std::size_t Lanes::add_lane(Purpose purpose, Bytes granule) {
  auto for_small = std::make_unique<Arena>(arenas_.size(), granule, false, purpose);
  auto for_large = std::make_unique<Arena>(arenas_.size() + 1, granule, true, purpose);
  arenas_.reserve(Arenas::kPerLane);
  lanes_.emplace_back();
  for_small->lock.lock();
  for_large->lock.lock();
  arenas_.add(std::move(for_small));
  arenas_.add(std::move(for_large));
  return lanes_.size() - 1;
}

void Lanes::open_hot_path(std::size_t lane, const StreamView& view) noexcept {
  if (!lanes_[lane].is_one_threads && small(lane).purpose.owner == Owner::caller) {
    const Address handle = address_of(view.timeline->stream().handle);
    for (std::size_t other = 0; other < lanes_.size(); ++other) {
      if (guesses_[other] == handle) {
        close_hot_path(other);
      }
    }
    guesses_[lane].store(handle, std::memory_order_relaxed);
  }
  small(lane).hot_stream = {view.timeline.get(), view.timeline->stream(), view.state.epoch};
  large(lane).hot_stream = small(lane).hot_stream;
}

void Lanes::close_hot_path(std::size_t lane) noexcept {
  guesses_[lane].store(no_guess(), std::memory_order_relaxed);
  small(lane).hot_stream = {};
  large(lane).hot_stream = {};
}

Fence Lanes::mark_all_work() const {
  std::vector<Fence> fences = {streams_->mark_whole_device()};
  for (DeviceStreams* peer : peers) {
    fences.push_back(peer->mark_whole_device());
  }
  return fences.size() == 1 ? fences.front() : join_fences(std::move(fences));
}

void Lanes::mark(std::size_t lane) {
  Lane& record = lanes_[lane];
  if (record.graph && !record.graph->is_open()) {
    close_hot_path(lane);
    record.timeline = nullptr;
    set_fence(lane, std::exchange(record.graph, nullptr));
  }
  if (record.graph || !has_unmarked_frees(lane) || streams_->has_capture()) {
    return;
  }
  if (Fence fence = knows_every_use() ? record.timeline->mark() : mark_all_work()) {
    set_fence(lane, std::move(fence));
  } else if (!record.timeline->is_being_captured()) {
    set_fence(lane, streams_->mark_whole_device());
  }
}

void Lanes::poll(std::size_t lane) {
  Lane& record = lanes_[lane];
  const bool has_capture = streams_ != nullptr && streams_->has_capture();
  if (record.fence && !has_capture && has_passed(record.fence)) {
    record.fence = nullptr;
  }
  const bool is_busy = has_capture || record.graph || record.fence || has_unmarked_frees(lane);
  small(lane).is_busy = is_busy;
  large(lane).is_busy = is_busy;
}

bool Lanes::has_unmarked_frees(std::size_t lane) const noexcept {
  return small(lane).has_unmarked_frees || large(lane).has_unmarked_frees;
}

void Lanes::set_fence(std::size_t lane, Fence fence) noexcept {
  lanes_[lane].fence = std::move(fence);
  small(lane).has_unmarked_frees = false;
  large(lane).has_unmarked_frees = false;
}

}  // namespace ullage::detail
