#pragma once

#include <map>
#include <optional>

#include "backend/backend.hpp"
#include "backend/cuda_like/mapper.hpp"

namespace ullage::detail::cuda_like {

/// A GPU's virtual memory. Each page is one of the driver's handles, whose size is a power of two,
/// and a handle that is unmapped in one place is mapped again in the next.
class GpuPages final : public Backend {
 public:
  /// `limit` is the most that the pool could hold.
  GpuPages(Mapper mapper, Bytes limit, RoomCheck check_room = has_any_room);
  ~GpuPages() override;

  [[nodiscard]] Capabilities capabilities() const noexcept override { return capabilities_; }
  [[nodiscard]] Bytes capacity() const override;
  [[nodiscard]] Bytes address_room() const override { return kUnlimited; }
  [[nodiscard]] Range separable(Range range) const noexcept override;

  Status check_room_for(Bytes size) override;
  Result<Address> reserve(Bytes size) override;
  Status release(Range range) override;
  Status commit(Range range) override { return commit_in_pages(range, capabilities_.small_page); }
  Status commit_in_pages(Range range, Bytes page) override;
  Status decommit(Range range) override;
  void drop_spares() noexcept override;

  Status allow_access_from(DeviceContext& peer) override;

 private:
  /// Handles that are mapped nowhere, by size.
  using Spares = std::multimap<Bytes, Handle>;

  Status check_device_has(Bytes size);
  Status map_pages(Range range, Bytes wanted);

  /// A page for the start of `rest`: of the `wanted` size if that fits there, or a larger spare.
  Result<Page> take_page(Range rest, Bytes wanted);
  Status unmap_pages(Range range);
  [[nodiscard]] Bytes spare_bytes() const noexcept;

  /// The page that `address` is in, if it is past that page's start.
  [[nodiscard]] std::optional<Range> page_around(Address address) const noexcept;

  Mapper mapper_;
  Bytes limit_;
  const Capabilities capabilities_;
  RoomCheck check_room_;
  Mappings mapped_;
  Spares spares_;

  /// What has been released of the spares, and not yet created again as other pages.
  Bytes traded_ = 0;

  /// The driver's figure, which is asked for once in a run of calls.
  std::optional<Bytes> known_room_;
};

}  // namespace ullage::detail::cuda_like
