#include "backend/metal/copier.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>
#include <vector>

#include "backend/metal/command_stream.hpp"
#include "core/errors.hpp"
#include "core/range.hpp"

namespace ullage::detail::metal {
namespace {

/// Blits of 4 GiB have been seen to do nothing, and to report no error.
constexpr Bytes kLargestBlit = kGiB;

/// The shared buffers that one copy passes through, so that the host moves one piece while the GPU
/// moves another. Command buffers keep them alive after the ring has gone.
class StagingRing {
 public:
  static constexpr std::size_t kSlots = 3;
  static constexpr Bytes kLargestPiece = 2 * kMiB;

  struct Slot {
    Owned buffer;
    std::byte* bytes = nullptr;
    Ticket last_use;
  };

  /// `size` is that of the whole copy, in whole words.
  StagingRing(const Gpu& gpu, Bytes size) noexcept
      : gpu_(gpu),
        size_(size),
        piece_(std::min({size, kLargestPiece, round_down(gpu.largest_buffer, kWord)})) {}

  Status allocate() {
    for (std::size_t piece = 0; piece < std::min(kSlots, pieces()); ++piece) {
      Result<Owned> buffer = make_buffer(gpu_, size_of(piece), Storage::shared);
      if (!buffer) {
        return buffer.error();
      }
      slots_[piece].bytes = static_cast<std::byte*>(send(buffer->get(), kContents));
      slots_[piece].buffer = std::move(*buffer);
    }
    return {};
  }

  [[nodiscard]] std::size_t pieces() const noexcept {
    return size_ == 0 ? 0 : (size_ + piece_ - 1) / piece_;
  }
  [[nodiscard]] Bytes offset_of(std::size_t piece) const noexcept { return piece * piece_; }
  [[nodiscard]] Bytes size_of(std::size_t piece) const noexcept {
    return std::min(piece_, size_ - offset_of(piece));
  }
  [[nodiscard]] Slot& slot_of(std::size_t piece) noexcept { return slots_[piece % kSlots]; }

 private:
  const Gpu& gpu_;
  const Bytes size_;
  const Bytes piece_;
  std::array<Slot, kSlots> slots_;
};

/// A destination's bytes as whole words, with the odd bytes before and after them.
struct Parts {
  Bytes head = 0;
  Bytes body = 0;  ///< It may run on into padding.
  Bytes tail = 0;
};

Parts split_at_words(End to, Bytes size) noexcept {
  const Bytes head = std::min(size, round_up(to.offset, kWord) - to.offset);
  const Bytes rest = size - head;
  if (to.offset + size == to.padding) {
    return {head, round_up(rest, kWord), 0};
  }
  return {head, round_down(rest, kWord), rest % kWord};
}

Work copying(End from, End to, Bytes size) {
  return {.blit = [=](Object encoder) {
    for (Bytes done = 0; done < size; done += kLargestBlit) {
      send(encoder, kCopyFromBuffer, from.buffer, from.offset + done, to.buffer, to.offset + done,
           std::min(kLargestBlit, size - done));
    }
  }};
}

Work filling(End to, Bytes size, std::byte value) {
  return {.blit = [=](Object encoder) {
    for (Bytes done = 0; done < size; done += kLargestBlit) {
      const Extent extent{to.offset + done, std::min(kLargestBlit, size - done)};
      send(encoder, kFillBuffer, to.buffer, extent, std::to_integer<std::uint8_t>(value));
    }
  }};
}

/// Submits work on a slot's buffer, as that slot's last use.
Status submit_on(StagingRing::Slot& slot, CommandStream& stream, const Work& work) {
  const Result<Ticket> ticket = stream.submit(work);
  if (ticket) {
    slot.last_use = *ticket;
  }
  return status_of(ticket);
}

}  // namespace

Status Copier::copy(End from, End to, Bytes size) {
  if (from.buffer == nullptr || to.buffer == nullptr || from.offset % kWord != to.offset % kWord) {
    return copy_by_host(from, to, size);
  }
  // The edges go first, so that the host does not wait for the body.
  const auto [head, body, tail] = split_at_words(to, size);
  Status status = copy_by_host(from, to, head);
  if (status) {
    status = copy_by_host(from.after(size - tail), to.after(size - tail), tail);
  }
  if (status && body > 0) {
    status = status_of(stream_->submit(copying(from.after(head), to.after(head), body)));
  }
  return status;
}

Status Copier::fill(End to, Bytes size, std::byte value) {
  std::array<std::byte, kWord> word{};
  word.fill(value);
  const auto [head, body, tail] = split_at_words(to, size);
  Status status = copy_by_host({.host = word.data()}, to, head);
  if (status) {
    status = copy_by_host({.host = word.data()}, to.after(size - tail), tail);
  }
  if (status && body > 0) {
    status = status_of(stream_->submit(filling(to.after(head), body, value)));
  }
  return status;
}

Status Copier::copy_by_host(End from, End to, Bytes size) {
  if (size == 0) {
    return {};
  }
  if (from.host == nullptr) {
    return to.host != nullptr ? read(from, {to.host, size}) : relay(from, to, size);
  }
  // Even memory that is none of ours may be the contents of a buffer that queued work writes.
  if (Status status = stream_->run({}); !status) {
    return status;
  }
  if (to.host == nullptr) {
    return write({from.host, size}, to);
  }
  std::memcpy(to.host, from.host, size);
  return {};
}

Status Copier::relay(End from, End to, Bytes size) {
  std::vector<std::byte> bytes(std::min(size, StagingRing::kLargestPiece));
  Status status;
  for (Bytes done = 0; status && done < size;) {
    // Each piece but the last ends on a word, so that only the copy's own edges need patches.
    const Bytes most = StagingRing::kLargestPiece - (to.offset + done) % kWord;
    const std::span piece = std::span(bytes).first(std::min(most, size - done));
    status = read(from.after(done), piece);
    if (status) {
      status = write(piece, to.after(done));
    }
    done += piece.size();
  }
  return status;
}

Status Copier::read(End from, std::span<std::byte> to) {
  const Range wanted = Range::sized(from.offset, to.size());
  const Range words = wanted.touched_pages(kWord);
  StagingRing ring(gpu_, words.size());
  Status status = ring.allocate();
  std::size_t queued = 0;
  for (std::size_t piece = 0; status && piece < ring.pieces(); ++piece) {
    for (; status && queued < std::min(ring.pieces(), piece + StagingRing::kSlots); ++queued) {
      StagingRing::Slot& slot = ring.slot_of(queued);
      const End source{from.buffer, words.begin + ring.offset_of(queued)};
      const Bytes size = ring.size_of(queued);
      status = submit_on(slot, *stream_, copying(source, {slot.buffer.get()}, size));
    }
    if (status) {
      status = stream_->finish(*ring.slot_of(piece).last_use);
    }
    if (status) {
      const Range staged = Range::sized(words.begin + ring.offset_of(piece), ring.size_of(piece));
      const Range part = staged.within(wanted);
      std::memcpy(to.data() + (part.begin - wanted.begin),
                  ring.slot_of(piece).bytes + (part.begin - staged.begin), part.size());
    }
  }
  return status;
}

Status Copier::write(std::span<const std::byte> from, End to) {
  const auto [head, body, tail] = split_at_words(to, from.size());
  Status status = patch(from.first(head), to);
  if (status) {
    status = patch(from.last(tail), to.after(from.size() - tail));
  }
  return status ? write_words(from.subspan(head, from.size() - head - tail), to.after(head))
                : status;
}

/// A last word that `from` does not fill is written whole.
Status Copier::write_words(std::span<const std::byte> from, End to) {
  StagingRing ring(gpu_, round_up(from.size(), kWord));
  Status status = ring.allocate();
  for (std::size_t piece = 0; status && piece < ring.pieces(); ++piece) {
    StagingRing::Slot& slot = ring.slot_of(piece);
    if (slot.last_use) {
      status = stream_->finish(*slot.last_use);
    }
    if (status) {
      const Bytes offset = ring.offset_of(piece);
      const Bytes size = ring.size_of(piece);
      std::memcpy(slot.bytes, from.data() + offset, std::min(size, from.size() - offset));
      status = submit_on(slot, *stream_, copying({slot.buffer.get()}, to.after(offset), size));
    }
  }
  return status;
}

/// Rewrites part of one word. Another stream may be given the rest of that word, so the lock is
/// held until the word is back in place. Callers have waited for the stream, so that is not long.
Status Copier::patch(std::span<const std::byte> from, End to) {
  if (from.empty()) {
    return {};
  }
  const std::lock_guard guard(patch_mutex_);
  const End whole{to.buffer, round_down(to.offset, kWord)};
  std::array<std::byte, kWord> word{};
  Status status = read(whole, word);
  if (status) {
    std::memcpy(word.data() + to.offset % kWord, from.data(), from.size());
    status = write_words(word, whole);
  }
  return status ? stream_->run({}) : status;
}

}  // namespace ullage::detail::metal
