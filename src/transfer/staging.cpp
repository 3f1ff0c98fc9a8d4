#include "transfer/staging.hpp"

#include <algorithm>
#include <array>
#include <cstring>

namespace ullage::detail {
namespace {

std::size_t pieces_in(Bytes size) noexcept {
  return round_up(size, Staging::kPiece) / Staging::kPiece;
}

template <typename Byte>
std::span<Byte> piece_of(std::span<Byte> whole, std::size_t index) noexcept {
  const Bytes offset = index * Staging::kPiece;
  return whole.subspan(offset, std::min(Staging::kPiece, whole.size() - offset));
}

Place piece_of(Place whole, std::size_t index) noexcept {
  return {whole.block, whole.offset + index * Staging::kPiece};
}

}  // namespace

/// The pinned buffers of one copy. Piece `n` uses the same buffer as piece `n - kPiecesInRing`.
class Staging::Ring {
 public:
  Ring(PoolCore* pool, Queues& queues, Stream stream)
      : pool_(pool), queues_(queues), stream_(stream) {
    if (pool != nullptr) {
      const Result<Block, Refusal> block = pool->allocate({kPiecesInRing * kPiece}, stream);
      block_ = block ? *block : Block();
    }
  }
  Ring(const Ring&) = delete;
  Ring& operator=(const Ring&) = delete;

  ~Ring() {
    if (has_memory()) {
      pool_->deallocate(block_, stream_);
    }
  }

  [[nodiscard]] bool has_memory() const noexcept { return block_.size() != 0; }

  [[nodiscard]] std::span<std::byte> buffer(std::size_t piece, Bytes size) const noexcept {
    return {static_cast<std::byte*>(block_.data()) + piece % kPiecesInRing * kPiece, size};
  }

  /// Notes that the device is using the piece's buffer, if `queued` says that it is.
  Status note_use(std::size_t piece, Status queued) {
    if (!queued) {
      return queued;
    }
    const Result<Fence> fence = queues_.record(stream_);
    fences_[piece % kPiecesInRing] = fence ? *fence : nullptr;
    return fence ? Status() : queues_.synchronize(stream_);
  }

  Status wait_for_buffer(std::size_t piece) {
    const Fence& fence = fences_[piece % kPiecesInRing];
    return fence ? fence->wait() : Status();
  }

 private:
  PoolCore* pool_;
  Queues& queues_;
  Stream stream_;
  Block block_;
  std::array<Fence, kPiecesInRing> fences_;
};

Status Staging::upload(std::span<const std::byte> from, Place to, Stream stream) {
  Ring ring(pool(), context_.queues(), stream);
  if (!ring.has_memory()) {
    return context_.upload(from, to, stream);
  }
  Status status;
  for (std::size_t index = 0; status && index < pieces_in(from.size()); ++index) {
    status = ring.wait_for_buffer(index);
    if (status) {
      const std::span<const std::byte> piece = piece_of(from, index);
      const std::span<std::byte> buffer = ring.buffer(index, piece.size());
      std::memcpy(buffer.data(), piece.data(), piece.size());
      status = ring.note_use(index, context_.upload(buffer, piece_of(to, index), stream));
    }
  }
  return status;
}

Status Staging::download(Place from, std::span<std::byte> to, Stream stream) {
  Ring ring(to.size() >= kLeastWorthStaging ? pool() : nullptr, context_.queues(), stream);
  if (!ring.has_memory()) {
    const Status status = context_.download(from, to, stream);
    return status ? context_.queues().synchronize(stream) : status;
  }
  const std::size_t count = pieces_in(to.size());
  std::size_t queued = 0;
  Status status;
  for (std::size_t index = 0; status && index < count; ++index) {
    for (; status && queued < std::min(count, index + kPiecesInRing); ++queued) {
      const std::span<std::byte> buffer = ring.buffer(queued, piece_of(to, queued).size());
      status = ring.note_use(queued, context_.download(piece_of(from, queued), buffer, stream));
    }
    if (status) {
      status = ring.wait_for_buffer(index);
    }
    if (status) {
      const std::span<std::byte> piece = piece_of(to, index);
      std::memcpy(piece.data(), ring.buffer(index, piece.size()).data(), piece.size());
    }
  }
  return status;
}

PoolCore* Staging::pool() {
  // No ring would come back until the capture ended.
  if (streams_.has_capture()) {
    return nullptr;
  }
  const std::lock_guard guard(mutex_);
  if (pool_) {
    return pool_.get();
  }
  Result<Memory> memory = context_.open_memory({.kind = MemoryKind::pinned});
  if (memory) {
    pinned_ = std::get<std::unique_ptr<SlabBackend>>(std::move(*memory));
    const CoreOptions options{.streams = &streams_, .is_host_visible = true};
    pool_ = std::make_unique<PoolCore>(*pinned_, options);
  }
  return pool_.get();
}

}  // namespace ullage::detail
