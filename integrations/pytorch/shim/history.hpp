#pragma once

#include <algorithm>
#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "conversions.hpp"

namespace ullage::pytorch {

/// What a thread adds to the entries that it causes.
struct ThreadNotes {
  Context context;
  std::string user_metadata;
  std::vector<std::string> compile_contexts;
};

inline ThreadNotes& thread_notes() {
  thread_local ThreadNotes notes;
  return notes;
}

struct HistoryOptions {
  bool is_enabled = false;
  caching::CreateContextFn gather = nullptr;
  std::size_t most_entries = 1;
  caching::RecordContext when = caching::RecordContext::NEVER;
  std::set<caching::TraceEntry::Action> skipped{};
};

/// One device's memory history, and its trace trackers. Its lock comes after the allocator's.
class History final : public torch_abi::Listener {
 public:
  using Entry = caching::TraceEntry;

  /// Gives the thread's events its stack. Gathering that may take the GIL, so it cannot wait until
  /// the allocator's lock is held.
  class Scope {
   public:
    Scope(const History& history, caching::RecordContext least)
        : outer_(std::exchange(thread_notes().context, history.gather(least))) {}
    ~Scope() { thread_notes().context = std::move(outer_); }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    Context outer_;
  };

  explicit History(c10::DeviceIndex device) : device_(device) {}

  void configure(HistoryOptions options, bool clears) {
    const std::lock_guard guard(mutex_);
    gather_ = options.is_enabled ? options.gather : nullptr;
    when_ = options.when;
    options_ = std::move(options);
    if (clears || !options_.is_enabled) {
      entries_.clear();
    }
    if (!options_.is_enabled) {
      contexts_.clear();
    }
  }

  void add_tracker(caching::AllocatorTraceTracker tracker) {
    const std::lock_guard guard(mutex_);
    trackers_.push_back(std::move(tracker));
  }

  [[nodiscard]] bool is_enabled() const {
    const std::lock_guard guard(mutex_);
    return options_.is_enabled;
  }

  [[nodiscard]] bool wants_events() const {
    const std::lock_guard guard(mutex_);
    return options_.is_enabled || !trackers_.empty();
  }

  void hear(const torch_abi::Event& event) noexcept override {
    const Entry::Action action = to_action(event.kind);
    const std::lock_guard guard(mutex_);
    Context context = thread_notes().context;
    if (action == Entry::ALLOC && context) {
      contexts_[event.address] = context;
    }
    const bool is_free = action == Entry::FREE_REQUESTED || action == Entry::FREE_COMPLETED;
    const auto allocation = is_free ? contexts_.find(event.address) : contexts_.end();
    if (allocation != contexts_.end()) {
      context = context ? context : allocation->second;
      if (action == Entry::FREE_COMPLETED) {
        contexts_.erase(allocation);
      }
    }
    keep(entry_for(action, event, context));
  }

  /// For what is not an event of the allocator's. `metadata` replaces the thread's.
  void add(Entry::Action action, const torch_abi::Event& details,
           const std::string* metadata = nullptr) {
    const std::lock_guard guard(mutex_);
    Entry entry = entry_for(action, details, thread_notes().context);
    if (metadata != nullptr) {
      set_user_metadata(entry, *metadata);
    }
    keep(std::move(entry));
  }

  [[nodiscard]] Context context_of(std::uintptr_t address) const {
    const std::lock_guard guard(mutex_);
    const auto found = contexts_.find(address);
    return found != contexts_.end() ? found->second : nullptr;
  }

  /// Their times are still the processor's own.
  [[nodiscard]] std::vector<Entry> entries() const {
    const std::lock_guard guard(mutex_);
    return {entries_.begin(), entries_.end()};
  }

 private:
  [[nodiscard]] Context gather(caching::RecordContext least) const {
    const caching::CreateContextFn function = gather_;
    return function != nullptr && when_ >= least ? function() : nullptr;
  }

  [[nodiscard]] Entry entry_for(Entry::Action action, const torch_abi::Event& event,
                                const Context& context) const {
    const ThreadNotes& notes = thread_notes();
    const bool has_stack = options_.when >= caching::RecordContext::ALLOC;
    Entry entry(action, device_, event.address, event.size, static_cast<cudaStream_t>(event.stream),
                event.pool, c10::getApproximateTime(), has_stack ? context : nullptr,
                notes.compile_contexts.empty() ? "N/A" : notes.compile_contexts.back());
    set_user_metadata(entry, notes.user_metadata);
    return entry;
  }

  void keep(Entry entry) {
    for (const caching::AllocatorTraceTracker& tracker : trackers_) {
      tracker(entry);
    }
    if (!options_.is_enabled || options_.skipped.contains(entry.action_)) {
      return;
    }
    entries_.push_back(std::move(entry));
    while (entries_.size() > std::max<std::size_t>(options_.most_entries, 1)) {
      entries_.pop_front();
    }
  }

  const c10::DeviceIndex device_;

  // Copies of two options, which are read with no lock.
  std::atomic<caching::CreateContextFn> gather_ = nullptr;
  std::atomic<caching::RecordContext> when_ = caching::RecordContext::NEVER;

  mutable std::mutex mutex_;
  HistoryOptions options_;
  std::deque<Entry> entries_;
  std::unordered_map<std::uintptr_t, Context> contexts_;  ///< Of blocks that are not yet reusable.
  std::vector<caching::AllocatorTraceTracker> trackers_;
};

}  // namespace ullage::pytorch
