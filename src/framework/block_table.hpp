#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "core/range.hpp"
#include "ullage/block.hpp"

namespace ullage::detail {

/// A block that a framework holds. Frameworks free by address alone, so we remember the rest.
struct HeldBlock {
  Address address = 0;  ///< 0 in an empty slot.
  Bytes requested = 0;
  Stream stream{};
  std::uint32_t arena = 0;
  bool is_private = false;
  bool has_other_streams = false;
  bool was_live_in_a_capture = false;  ///< A graph may then hold its address.
};

/// Live blocks by address, with open addressing. Only `make_room` touches the heap.
class BlockTable {
 public:
  [[nodiscard]] bool has_room() const noexcept { return size_ < capacity_; }

  void make_room() {
    if (has_room()) {
      return;
    }
    const std::vector<HeldBlock> old =
        std::exchange(slots_, std::vector<HeldBlock>(2 * slots_.size()));
    mask_ = slots_.size() - 1;
    capacity_ *= 2;
    --shift_;
    size_ = 0;
    for (const HeldBlock& block : old) {
      if (block.address != 0) {
        insert(block);
      }
    }
  }

  void insert(const HeldBlock& block) noexcept {
    std::size_t slot = home_of(block.address);
    while (slots_[slot].address != 0) {
      slot = (slot + 1) & mask_;
    }
    slots_[slot] = block;
    ++size_;
  }

  /// The result is good until the next change.
  [[nodiscard]] HeldBlock* find(Address address) noexcept {
    for (std::size_t slot = home_of(address); slots_[slot].address != 0;
         slot = (slot + 1) & mask_) {
      if (slots_[slot].address == address) {
        return &slots_[slot];
      }
    }
    return nullptr;
  }

  /// Later blocks move back into the hole, so that no search ends too soon.
  void remove(const HeldBlock& block) noexcept {
    auto hole = static_cast<std::size_t>(&block - slots_.data());
    for (std::size_t slot = (hole + 1) & mask_; slots_[slot].address != 0;
         slot = (slot + 1) & mask_) {
      const std::size_t from_home = (slot - home_of(slots_[slot].address)) & mask_;
      if (from_home >= ((slot - hole) & mask_)) {
        slots_[hole] = slots_[slot];
        hole = slot;
      }
    }
    slots_[hole].address = 0;
    --size_;
  }

  template <typename Visit>
  void for_each(Visit visit) {
    for (HeldBlock& block : slots_) {
      if (block.address != 0) {
        visit(block);
      }
    }
  }

 private:
  static constexpr unsigned kInitialBits = 10;

  /// Most searches then end at once, which the processor can predict.
  static constexpr std::size_t kSlotsPerBlock = 8;

  [[nodiscard]] std::size_t home_of(Address address) const noexcept {
    return (address >> 8) * kGoldenRatio >> shift_;
  }

  std::vector<HeldBlock> slots_ = std::vector<HeldBlock>(std::size_t{1} << kInitialBits);
  std::size_t mask_ = slots_.size() - 1;
  unsigned shift_ = 64 - kInitialBits;
  std::size_t size_ = 0;
  std::size_t capacity_ = slots_.size() / kSlotsPerBlock;
};

}  // namespace ullage::detail
