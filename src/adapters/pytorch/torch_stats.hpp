#pragma once

#include <map>
#include <vector>

#include "adapters/pytorch/block_stats.hpp"
#include "pool/framework_state.hpp"

namespace ullage::detail {

/// Turns what the pool does into PyTorch's statistics and the events of its history. It requires
/// the framework's lock.
class TorchStats final : public FrameworkListener {
 public:
  void allocated(const Span& block) noexcept override {
    blocks_.allocated(block);
    if (history != nullptr) [[unlikely]] {
      tell(Change::allocated, block);
    }
  }

  void freed(const Span& block) noexcept override {
    blocks_.freed(block);
    if (history != nullptr || block.has_other_uses) [[unlikely]] {
      note_unusual_free(block);
    }
  }

  void uses_ended(const Span& block) noexcept override;
  void extents_changed(std::vector<Extent> extents) noexcept override;
  void retried() noexcept override { ++measured_.retries; }

  void count_refusal() noexcept { ++measured_.refusals; }
  void count_wait() noexcept { ++measured_.waits; }

  /// `stranded` is what is reserved and unused now, but cannot go back.
  torch_abi::Stats read(Bytes stranded);
  [[nodiscard]] torch_abi::Usage usage(const Span* block) const noexcept;
  void reset_peaks() noexcept;
  void reset_totals() noexcept;

  torch_abi::Listener* history = nullptr;

 private:
  using Change = torch_abi::Event::Kind;

  template <typename Visit>
  void for_each_measured_stat(Visit visit);

  void note_unusual_free(const Span& block) noexcept;
  void tell(Change change, const Span& block) const noexcept;
  void tell(Change change, const Extent& extent) const noexcept;

  BlockStats blocks_;
  torch_abi::Stats measured_;  ///< What `blocks_` does not count.
  std::map<PrivatePoolId, torch_abi::StatArray> reserved_by_pool_;
  std::vector<Extent> extents_;
};

/// A snapshot's segments, tiled by their blocks. Both lists are in the order of their addresses.
std::vector<torch_abi::SegmentView> take_snapshot(const std::vector<Extent>& extents,
                                                  const std::vector<const Span*>& blocks);

}  // namespace ullage::detail
