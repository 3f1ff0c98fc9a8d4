#pragma once

#include <cuda.h>

#include <array>
#include <bitset>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "doubles/cuda/descriptors.hpp"
#include "doubles/cuda/handle_table.hpp"
#include "doubles/cuda/settings.hpp"
#include "doubles/cuda/storage.hpp"

namespace ullage::testing::driver_model {

using DeviceSet = std::bitset<kMaxDevices>;

/// Addresses with storage behind them: one allocation, or one mapping of a handle.
struct Region {
  enum class Kind { mapping, allocation, managed, pinned };

  Kind kind = Kind::mapping;
  Range range{};
  std::size_t device = 0;
  std::shared_ptr<Storage> storage{};
  std::shared_ptr<Pages> addresses{};  ///< An allocation brings its own.
  DeviceSet readers{};                 ///< These two are for mappings.
  DeviceSet writers{};

  [[nodiscard]] bool is_on_host() const { return kind == Kind::managed || kind == Kind::pinned; }
};

enum class Access { read, write };

/// The address space that the host and the devices share.
class Memory {
 public:
  /// The region that holds an address, or null.
  [[nodiscard]] Region* region_at(std::uint64_t address);
  [[nodiscard]] bool is_reserved(Range range) const;
  [[nodiscard]] bool is_vacant(Range range) const;

  /// Requires the range to be made of whole mappings, with no gaps.
  std::vector<Region*> whole_mappings(Range range);

  /// Requires that the device may touch the range, and refuses with `error` if not.
  Footprint resolve(Range range, std::size_t device, Access access, CUresult error);

  [[nodiscard]] const Usage& usage(std::size_t device);
  void list_leaks(std::vector<std::string>& lines);

  // The accounts come first because they must outlive the storage.
  std::array<Usage, kMaxDevices> device_accounts;
  Usage pinned_account;
  Usage managed_account;
  Usage imported_account;

  std::array<DeviceSet, kMaxDevices> enabled_peers;
  std::map<std::uint64_t, std::unique_ptr<Pages>> reservations;
  std::map<std::uint64_t, Region> regions;
  HandleTable<CUmemGenericAllocationHandle, std::shared_ptr<Storage>> handles{"handle", 1ULL << 56};
  Descriptors descriptors;
  CUmemAllocationProp last_created{};

 private:
  [[nodiscard]] bool permits(const Region& region, std::size_t device, Access access) const;
};

}  // namespace ullage::testing::driver_model
