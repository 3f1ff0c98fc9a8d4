#pragma once

#include <map>
#include <vector>

#include "backend/cuda_like/gpu.hpp"

namespace ullage::detail::cuda_like {

/// A kind of handle. The default is private to the process.
struct HandleKind {
  int types = 0;           ///< How it may be exported.
  int optional_types = 0;  ///< Further ways, which are dropped if the driver refuses them.
  int granularity = kGranularityMinimum;
  std::optional<int> host_node{};  ///< Where its memory is, if that is not on the device.
  bool allows_rdma = true;         ///< Whether a network card may reach it, if the device can.
};

/// One handle's memory.
struct Page {
  Handle handle = 0;
  Bytes size = 0;
};

using Mappings = std::map<Address, Page>;

/// The virtual memory calls for one kind of handle, which remember who may use what they map.
class Mapper {
 public:
  static Result<Mapper> create(const Gpu& gpu, HandleKind kind);

  [[nodiscard]] const Gpu& gpu() const noexcept { return gpu_; }
  [[nodiscard]] Bytes granularity() const noexcept { return granularity_; }
  [[nodiscard]] bool is_on_device() const noexcept {
    return properties_.location.type == kLocationDevice;
  }

  Result<Address> reserve(Bytes size, Bytes alignment);
  [[nodiscard]] std::vector<Range> reservations() const;
  [[nodiscard]] bool is_reservation(Range range) const noexcept;
  Status release(Range reservation);

  Result<Handle> create_handle(Bytes size);
  void release_handle(Handle handle) noexcept;

  /// Finds whether the driver would give a handle of that size, and keeps nothing.
  Status try_handle(Bytes size);

  /// The range of a `map` is exactly that of one handle. So is that of an `unmap`, unless the
  /// driver unmaps runs.
  Status map(Range range, Handle handle);
  Status unmap(Range range);

  /// The pages from `first` on that touch each other, in one reservation, and begin before `end`.
  [[nodiscard]] Range run_from(Mappings::const_iterator first, const Mappings& mapped,
                               Address end) const noexcept;

  /// Makes mappings usable, which nothing newly mapped is. One call may cover many.
  Status open(Range mapped);

  /// Opens what is mapped to another device, and adds that to those that `open` admits.
  Status admit(const DeviceContext& peer, const Mappings& mapped);

 private:
  struct Reservation {
    Range usable;
    Range whole;  ///< With the padding that let us align it.
  };

  Mapper(const Gpu& gpu, const AllocationProperties& properties, int optional_types,
         Bytes granularity);

  Status add_user(const Gpu& peer);

  const Gpu& gpu_;
  const Api& api_;
  AllocationProperties properties_;
  int optional_types_;
  Bytes granularity_;
  std::vector<Access> users_;
  std::map<Address, Reservation> reservations_;
};

}  // namespace ullage::detail::cuda_like
