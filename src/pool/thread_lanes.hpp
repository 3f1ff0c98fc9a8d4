#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <optional>

#include "core/range.hpp"
#include "core/thread.hpp"
#include "ullage/block.hpp"

namespace ullage::detail {

/// The lanes that threads have to themselves, because they kept meeting on their stream's.
///
/// `find` needs no lock. While an entry changes it may give another's lane, which costs only time.
/// The rest requires that every arena is locked.
class ThreadLanes {
 public:
  [[nodiscard]] bool is_empty() const noexcept {
    return count_.load(std::memory_order_acquire) == 0;
  }
  [[nodiscard]] bool is_full() const noexcept { return count_ == entries_.size(); }

  /// The calling thread's lane for a stream.
  [[nodiscard]] std::optional<std::size_t> find(Stream stream) const noexcept {
    const std::uint64_t thread = this_thread_key();
    const std::size_t count = count_.load(std::memory_order_acquire);
    std::atomic<std::uint8_t>& hint = hints_[(thread * kGoldenRatio) >> 56];
    const std::size_t hinted = hint.load(std::memory_order_relaxed);
    if (hinted < count && entries_[hinted].is_for(thread, stream)) {
      return entries_[hinted].lane.load(std::memory_order_relaxed);
    }
    for (std::size_t index = 0; index < count; ++index) {
      if (entries_[index].is_for(thread, stream)) {
        hint.store(static_cast<std::uint8_t>(index), std::memory_order_relaxed);
        return entries_[index].lane.load(std::memory_order_relaxed);
      }
    }
    return std::nullopt;
  }

  /// Gives the calling thread a lane. Requires that it is not full.
  void add(Stream stream, std::size_t lane) noexcept {
    Entry& entry = entries_[count_];
    entry.thread = this_thread_key();
    entry.stream = stream.handle;
    entry.lane = lane;
    ++count_;
  }

  /// Nothing says when a thread ends, so once all are taken, the lanes change hands in turn.
  void take_over_one(Stream stream) noexcept {
    Entry& entry = entries_[turn_++ % count_];
    if (entry.stream == stream.handle) {
      entry.thread = this_thread_key();
    }
  }

  void remove(std::size_t lane) noexcept {
    for (std::size_t index = 0; index < count_; ++index) {
      if (entries_[index].lane == lane) {
        const Entry& last = entries_[--count_];
        entries_[index].thread = last.thread.load();
        entries_[index].stream = last.stream.load();
        entries_[index].lane = last.lane.load();
      }
    }
  }

 private:
  struct Entry {
    [[nodiscard]] bool is_for(std::uint64_t key, Stream wanted) const noexcept {
      return thread.load(std::memory_order_relaxed) == key &&
             stream.load(std::memory_order_relaxed) == wanted.handle;
    }

    std::atomic<std::uint64_t> thread = 0;
    std::atomic<void*> stream = nullptr;
    std::atomic<std::size_t> lane = 0;
  };

  std::atomic<std::size_t> count_ = 0;
  std::array<Entry, 64> entries_;
  std::size_t turn_ = 0;

  /// By a hash of the thread: where its entry was last found.
  mutable std::array<std::atomic<std::uint8_t>, 256> hints_{};
};

}  // namespace ullage::detail
