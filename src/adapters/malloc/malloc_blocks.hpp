#pragma once

#include <array>
#include <atomic>
#include <optional>

#include "adapters/private_api.h"
#include "core/range.hpp"

namespace ullage::detail {

struct MallocBlock {
  Bytes size = 0;
  bool is_pooled = true;  ///< If not, it has a mapping of its own.
};

/// The blocks that ullage has given to `malloc`'s callers, by address. `free` asks about others'
/// blocks too, from any thread and even during a fork, so this takes no lock.
///
/// No two of them begin in the same mebibyte, so each mebibyte of addresses has one record. Those
/// are kept as a page table is, in leaves that are made on demand and never freed.
class MallocBlocks {
 public:
  /// Fails if there is no memory for the record.
  [[nodiscard]] bool add(Address address, MallocBlock block) noexcept;

  /// Call it before the block is freed, since another thread may then get the address.
  void remove(Address address) noexcept;

  [[nodiscard]] std::optional<MallocBlock> find(Address address) const noexcept;

 private:
  struct Record {
    std::atomic<Address> address = 0;
    MallocBlock block;
  };

  /// Linux gives out higher addresses only to those who ask for them.
  static constexpr Address kAddressLimit = Address{1} << 48;
  static constexpr Bytes kRecordsPerLeaf = 16384;
  using Leaf = std::array<Record, kRecordsPerLeaf>;

  [[nodiscard]] Record* record_for(Address address) const noexcept;

  std::array<std::atomic<Leaf*>, kAddressLimit / ULLAGE_LARGE_BLOCK / kRecordsPerLeaf> leaves_{};
};

}  // namespace ullage::detail
