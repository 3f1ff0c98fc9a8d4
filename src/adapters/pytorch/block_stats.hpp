#pragma once

#include <array>
#include <cstdint>

#include "adapters/pytorch/torch_abi.hpp"
#include "pool/private_pools.hpp"

namespace ullage::detail {

// Places in a `StatArray`.
inline constexpr std::size_t kAllSizes = 0;
inline constexpr std::size_t kSmallSizes = 1;
inline constexpr std::size_t kLargeSizes = 2;

constexpr std::size_t size_class(bool is_large) noexcept {
  return is_large ? kLargeSizes : kSmallSizes;
}

/// A block's size in PyTorch's figures. On slabs, the pool's own granule is finer.
inline Bytes counted_size(const Span& block) noexcept {
  return round_up(block.size, kFrameworkGranule);
}

/// Counts blocks as PyTorch does: their number, their bytes and their requested bytes, each with
/// its own peak, for all blocks and by size. It stores little, and works out the rest when asked.
class BlockStats {
 public:
  void allocated(const Span& block) noexcept {
    const Amount amount(block);
    const std::size_t kind = size_class(is_large_block(block.size));
    added_[kind] += amount;
    below_peak_[kAllSizes] -= amount;
    below_peak_[kind] -= amount;
    if ((below_peak_[kAllSizes].signs() | below_peak_[kind].signs() | -waiting_[kAllSizes].blocks) <
        0) [[unlikely]] {
      raise_peaks();
    }
  }

  void freed(const Span& block) noexcept {
    const Amount amount(block);
    below_peak_[kAllSizes] += amount;
    below_peak_[size_class(is_large_block(block.size))] += amount;
  }

  /// Bracket the time from a block's free until other streams have finished with it.
  void begin_waiting(const Span& block) noexcept;
  void end_waiting(const Span& block) noexcept;

  [[nodiscard]] Bytes live_bytes() const noexcept {
    return static_cast<Bytes>(live(kAllSizes).bytes);
  }

  void write_to(torch_abi::Stats& stats) const noexcept;
  void reset_peaks() noexcept;
  void reset_totals() noexcept;

 private:
  struct Amount {
    Amount() = default;
    explicit Amount(const Span& block) noexcept
        : blocks(1),
          bytes(static_cast<std::int64_t>(counted_size(block))),
          requested(static_cast<std::int64_t>(block.requested())) {}

    Amount& operator+=(const Amount& other) noexcept {
      blocks += other.blocks;
      bytes += other.bytes;
      requested += other.requested;
      return *this;
    }

    Amount& operator-=(const Amount& other) noexcept {
      blocks -= other.blocks;
      bytes -= other.bytes;
      requested -= other.requested;
      return *this;
    }

    /// Negative if any field is.
    [[nodiscard]] std::int64_t signs() const noexcept { return blocks | bytes | requested; }
    void raise_to(const Amount& other) noexcept;

    std::int64_t blocks = 0;
    std::int64_t bytes = 0;
    std::int64_t requested = 0;
  };
  using Amounts = std::array<Amount, 3>;

  [[nodiscard]] Amount live(std::size_t place) const noexcept {
    return Amount(peak_[place]) -= below_peak_[place];
  }
  [[nodiscard]] Amount active(std::size_t place) const noexcept {
    return live(place) += waiting_[place];
  }
  void raise_peaks() noexcept;

  Amounts below_peak_{};  ///< Kept in place of what is live, so that one test finds a new peak.
  Amounts added_{};       ///< By size only.
  Amounts waiting_{};
  Amounts peak_{};
  Amounts active_peak_{};  ///< Kept only while blocks wait. Otherwise it is `peak_`.
  Amounts live_at_reset_{};
  Amounts active_at_reset_{};
};

}  // namespace ullage::detail
