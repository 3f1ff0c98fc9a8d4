#pragma once

#include <span>

#include "backend/device.hpp"
#include "pool/pool_core.hpp"
#include "transfer/staging.hpp"

namespace ullage::detail {

/// Checks transfers to and from one pool's blocks, and picks the way for each. Thread-safe.
class Transfers {
 public:
  struct Means {
    PoolCore& pool;
    DeviceContext& context;
    DeviceStreams* streams = nullptr;  ///< Null on the host, as is `staging`.
    Staging* staging = nullptr;
    bool is_pinned = false;  ///< If so, the device's copy calls take it as the host's side.
  };

  explicit Transfers(const Means& means) noexcept : means_(means) {}

  Status upload(std::span<const std::byte> from, const Region& to, Stream stream) const;
  Status download(const Region& from, std::span<std::byte> to, Stream stream) const;
  Status fill(const Region& region, std::byte value, Stream stream) const;

  /// Copies from a block of the pool of `source`, which may be this one.
  Status copy(const Transfers& source, const Region& from, const Region& to, Stream stream) const;

 private:
  Status copy_to_host(const Transfers& source, const Region& from, const Region& to,
                      Stream stream) const;

  [[nodiscard]] Status check_region(const Region& region, const char* role) const;
  [[nodiscard]] Result<StreamView> check_stream(Stream stream) const;

  // The private steps take regions and streams that have been checked.
  Status send(std::span<const std::byte> from, Place to, Stream stream) const;
  Status fetch(Place from, std::span<std::byte> to, Stream stream) const;
  Status relay(const Transfers& source, Place from, Place to, Bytes size, Stream stream) const;
  Status route(const Transfers& source, const Region& from, Place to, Stream stream) const;
  [[nodiscard]] bool can_stage(const std::byte* host, Stream stream) const;
  Status copy_as_host(std::span<const std::byte> from, std::span<std::byte> to,
                      Stream stream) const;
  Status wait_as_host(Stream stream) const;

  Means means_;
};

}  // namespace ullage::detail
