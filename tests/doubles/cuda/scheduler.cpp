#include "doubles/cuda/scheduler.hpp"

#include <algorithm>
#include <utility>

#include "doubles/cuda/rules.hpp"

namespace ullage::testing::driver_model {
namespace {

constexpr std::size_t kQueueLength = 32;

/// Nobody may ever wait for a destroyed stream, so the number of queues needs a bound too.
constexpr std::size_t kQueueCount = 256;

/// A program may never wait for a stream, so what is remembered of one needs a bound.
constexpr std::size_t kUnawaitedLength = 1 << 16;

bool conflict(const Work& newer, const Work& older) {
  return newer.target.overlaps(older.target) || newer.target.overlaps(older.source) ||
         newer.source.overlaps(older.target);
}

/// Keeps only addresses. Those of pageable memory go too, since the host may reuse them at once.
void release_storage(Footprint& footprint) {
  if (!footprint.pieces.empty() && footprint.pieces.front().owner == nullptr) {
    footprint = {};
  }
  for (Footprint::Piece& piece : footprint.pieces) {
    piece.owner.reset();
  }
}

}  // namespace

void Scheduler::submit(std::uint64_t stream, Clock& clock, Work work) {
  if (races(queues_, work, clock) || races(unawaited_, work, clock)) {
    note_violation("raced with pending work of another stream");
  }
  std::deque<Entry>& queue = queues_[stream];
  queue.push_back({++last_ticket_, clock, std::move(work)});
  clock.add({stream, last_ticket_});

  if (queue.size() > kQueueLength) {
    finish_first(stream);
  }
  while (queues_.size() > kQueueCount) {
    finish_first(queues_.begin()->first);
  }
}

void Scheduler::finish(const Clock& clock) {
  while (!is_done(clock)) {
    step_towards(clock);
  }
  forget(clock);
}

bool Scheduler::poll(const Clock& clock) {
  while (!is_done(clock)) {
    if (random_() % 2 == 0) {
      return false;
    }
    step_towards(clock);
  }
  forget(clock);
  return true;
}

// The order of tickets is one that the clocks allow. Host callbacks keep their turn.
void Scheduler::run_ahead(const Clock& clock) {
  std::map<std::uint64_t, Entry*> writers;
  for (auto& [stream, queue] : queues_) {
    const std::uint64_t last = clock.ticket_of(stream);
    for (Entry& entry : queue) {
      if (entry.ticket <= last && !entry.has_run && entry.work.target.range.size > 0) {
        writers.emplace(entry.ticket, &entry);
      }
    }
  }
  for (const auto& [ticket, entry] : writers) {
    run(*entry);
  }
}

void Scheduler::join(Clock& clock, const Clock& other) const {
  clock.join(other);
  std::erase_if(clock.marks, [&](Mark mark) { return is_done(mark) && !is_unawaited(mark); });
}

Clock Scheduler::pending_where(const std::function<bool(const Work&)>& matches) const {
  Clock clock;
  for (const Queues* queues : {&queues_, &unawaited_}) {
    for (const auto& [stream, queue] : *queues) {
      for (const Entry& entry : queue) {
        if (matches(entry.work)) {
          clock.join(entry.after);
          clock.add({stream, entry.ticket});
        }
      }
    }
  }
  return clock;
}

std::size_t Scheduler::pending_on(std::uint64_t stream) const {
  const auto found = queues_.find(stream);
  return found == queues_.end() ? 0 : found->second.size();
}

bool Scheduler::is_done(Mark mark) const {
  const auto found = queues_.find(mark.stream);
  return found == queues_.end() || found->second.front().ticket > mark.ticket;
}

bool Scheduler::is_done(const Clock& clock) const {
  return std::ranges::all_of(clock.marks, [&](Mark mark) { return is_done(mark); });
}

bool Scheduler::is_unawaited(Mark mark) const {
  const auto found = unawaited_.find(mark.stream);
  return found != unawaited_.end() && found->second.front().ticket <= mark.ticket;
}

bool Scheduler::races(const Queues& queues, const Work& work, const Clock& after) {
  for (const auto& [stream, queue] : queues) {
    const std::uint64_t ordered = after.ticket_of(stream);
    for (auto entry = queue.rbegin(); entry != queue.rend() && entry->ticket > ordered; ++entry) {
      if (conflict(work, entry->work)) {
        return true;
      }
    }
  }
  return false;
}

void Scheduler::run(Entry& entry) {
  const Work& work = entry.work;
  if (!std::exchange(entry.has_run, true) && work.effect) {
    work.effect(work.target, work.source);
  }
}

// The device does this of its own accord, so the host learns nothing from it.
void Scheduler::finish_first(std::uint64_t stream) {
  const Entry& first = queues_.at(stream).front();
  Clock clock = first.after;
  clock.add({stream, first.ticket});
  while (!is_done(clock)) {
    step_towards(clock);
  }
}

// A clock covers whatever its work waits for, so one of its streams is always ready.
void Scheduler::step_towards(const Clock& clock) {
  std::uint64_t chosen = 0;
  std::uint64_t ready = 0;
  for (const Mark mark : clock.marks) {
    const bool is_ready = !is_done(mark) && is_done(queues_.at(mark.stream).front().after);
    if (is_ready && random_() % ++ready == 0) {
      chosen = mark.stream;
    }
  }

  std::deque<Entry>& queue = queues_.at(chosen);
  Entry entry = std::move(queue.front());
  queue.pop_front();
  if (queue.empty()) {
    queues_.erase(chosen);
  }
  run(entry);
  if (remembers_) {
    remember(chosen, std::move(entry));
  }
}

void Scheduler::remember(std::uint64_t stream, Entry entry) {
  entry.work.effect = nullptr;
  release_storage(entry.work.target);
  release_storage(entry.work.source);
  std::deque<Entry>& entries = unawaited_[stream];
  entries.push_back(std::move(entry));
  if (entries.size() > kUnawaitedLength) {
    entries.pop_front();
  }
}

void Scheduler::forget(const Clock& awaited) {
  for (const Mark mark : awaited.marks) {
    while (is_unawaited(mark)) {
      std::deque<Entry>& entries = unawaited_.at(mark.stream);
      entries.pop_front();
      if (entries.empty()) {
        unawaited_.erase(mark.stream);
      }
    }
  }
}

}  // namespace ullage::testing::driver_model
