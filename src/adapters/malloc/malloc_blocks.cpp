#include "adapters/malloc/malloc_blocks.hpp"

#include <cstdlib>

namespace ullage::detail {

bool MallocBlocks::add(Address address, MallocBlock block) noexcept {
  static_assert(sizeof(Leaf) < ULLAGE_LARGE_BLOCK, "a leaf must not need a record itself");
  std::atomic<Leaf*>& leaf = leaves_[address / ULLAGE_LARGE_BLOCK / kRecordsPerLeaf];
  if (leaf == nullptr) {
    // From `calloc`, the records that are never used take no memory.
    auto* fresh = static_cast<Leaf*>(std::calloc(1, sizeof(Leaf)));
    if (Leaf* none = nullptr; !leaf.compare_exchange_strong(none, fresh)) {
      std::free(fresh);
    }
  }
  Record* record = record_for(address);
  if (record != nullptr) {
    record->block = block;
    record->address = address;
  }
  return record != nullptr;
}

void MallocBlocks::remove(Address address) noexcept {
  record_for(address)->address = 0;
}

std::optional<MallocBlock> MallocBlocks::find(Address address) const noexcept {
  const Record* record = record_for(address);
  return record != nullptr && record->address == address ? std::optional(record->block)
                                                         : std::nullopt;
}

MallocBlocks::Record* MallocBlocks::record_for(Address address) const noexcept {
  const Address number = address / ULLAGE_LARGE_BLOCK;
  Leaf* leaf = address < kAddressLimit ? leaves_[number / kRecordsPerLeaf].load() : nullptr;
  return leaf != nullptr ? &(*leaf)[number % kRecordsPerLeaf] : nullptr;
}

}  // namespace ullage::detail
