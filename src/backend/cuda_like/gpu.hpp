#pragma once

#include <optional>

#include "backend/backend.hpp"
#include "backend/cuda_like/api.hpp"

namespace ullage::detail::cuda_like {

/// What `cudaMalloc` and `hipMalloc` promise.
inline constexpr Bytes kAlignment = 256;

/// What a device and its driver can do.
struct Features {
  Bytes total = 0;
  bool is_unified = false;
  bool has_managed_memory = false;
  bool has_virtual_memory = false;  ///< As advertised. The probe has the last word.
  bool has_rdma = false;
  bool aligns_reservations = false;

  /// Whether pages of several sizes may share a reservation.
  bool mixes_page_sizes = false;

  /// Whether one call may unmap a run of pages, as in NVIDIA's `vectorAddMMAP` sample.
  bool unmaps_runs = false;

  /// Whether a released page is known to go back to the system. If not, the probe must see it go.
  bool release_is_trusted = false;

  unsigned pinned_flags = kHostAllocPortable;

  /// The host's nearest NUMA node, if the driver says that it can make pages there.
  std::optional<int> host_node{};
  bool reaches_pageable_memory = false;
};

/// One device. Calls go through it because they may come from any thread, with any device current,
/// or none.
class Gpu {
 public:
  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;
  virtual ~Gpu() = default;

  template <typename Signature, typename... Arguments>
  Status call(const DriverFunction<Signature>& function, Arguments... arguments) const {
    return api.check(function.name, try_call(function, arguments...));
  }

  /// Returns the driver's bare code, for calls whose failure is expected or cannot be helped.
  template <typename Signature, typename... Arguments>
  // NOLINTNEXTLINE(modernize-use-nodiscard)
  Code try_call(const DriverFunction<Signature>& function, Arguments... arguments) const noexcept {
    const Entry entry(*this);
    return entry.code() == kSuccess ? api.try_call(function, arguments...) : entry.code();
  }

  /// What the driver says is free.
  [[nodiscard]] Result<Bytes> free_bytes() const;

  /// How much is known to be free, or `kUnlimited` if the driver's figure says nothing. On unified
  /// memory it takes the page cache for used.
  [[nodiscard]] Bytes known_room() const;

  /// Refuses what is larger than the device, or would take more of the host's memory than there is.
  [[nodiscard]] Status check_fits(Bytes size, const RoomCheck& check_room) const;

  /// Fails unless kernels on `peer` could use this device's memory.
  [[nodiscard]] Status check_reachable_from(const Gpu& peer) const;

  /// Lets kernels here use the plain allocations of `owner`, which has the same driver. It fails
  /// with `kPeerAccessAlreadyEnabled` if they already may.
  [[nodiscard]] virtual Status reach(const Gpu& owner) const = 0;

  /// Fails if the driver said that it had mapped `address`, and has not.
  [[nodiscard]] virtual Status confirm_mapped(Address /*address*/) const { return {}; }

  /// A change of the calling thread's current device, with what is needed to undo it.
  struct Switch {
    Code code = kSuccess;
    bool is_made = false;  ///< False if it was here already, or could not come.
    Ordinal from = 0;      ///< For a driver that keeps no stack.
  };

  /// Makes the device current while it lives. Inside another for the same device, it is free.
  class Entry {
   public:
    explicit Entry(const Gpu& gpu) noexcept;
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;
    ~Entry();

    [[nodiscard]] Code code() const noexcept { return switch_.code; }

   private:
    const Gpu& gpu_;
    const Gpu* const outer_;
    const Switch switch_;
  };

  const Api& api;
  const Ordinal ordinal;
  const Features features;

 protected:
  Gpu(const Api& loaded, Ordinal index, const Features& abilities) noexcept
      : api(loaded), ordinal(index), features(abilities) {}

 private:
  [[nodiscard]] virtual Switch enter() const noexcept = 0;
  virtual void leave(const Switch& made) const noexcept = 0;
};

/// While it lives, this thread may allocate, map and wait without breaking a graph's capture,
/// whether that is its own or another thread's.
class RelaxedCapture {
 public:
  explicit RelaxedCapture(const Gpu& gpu) noexcept;
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture();

 private:
  const Gpu::Entry entry_;
  const Api& api_;
  int mode_ = kCaptureModeRelaxed;
  bool has_changed_ = false;
};

}  // namespace ullage::detail::cuda_like
