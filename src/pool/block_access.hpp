#pragma once

#include <cstdint>

#include "core/range.hpp"
#include "ullage/block.hpp"

namespace ullage::detail {

/// The inside of a `Block`, which users do not see.
struct BlockAccess {
  static Block make(Address address, Bytes size, std::uint64_t serial,
                    std::uint64_t arena) noexcept {
    Block block;
    block.data_ = to_pointer(address);
    block.size_ = size;
    block.serial_ = serial;
    block.arena_ = arena;
    return block;
  }

  static Address address(const Block& block) noexcept { return to_address(block.data_); }
  static std::uint64_t serial(const Block& block) noexcept { return block.serial_; }
  static std::uint64_t arena(const Block& block) noexcept { return block.arena_; }
};

}  // namespace ullage::detail
