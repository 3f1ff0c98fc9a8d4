#pragma once

#include <cstdint>
#include <string_view>

namespace ullage::testing::driver_model {

constexpr std::size_t kMaxDevices = 16;

/// The machine that the doubles pretend to be. All its devices are alike.
struct Settings {
  std::uint64_t devices = 2;
  std::uint64_t total_bytes = 8ULL << 30;
  std::uint64_t context_bytes = 256ULL << 20;
  std::uint64_t other_process_bytes = 0;
  std::uint64_t driver_version = 13000;
  std::uint64_t init_error = 0;
  std::uint64_t granularity = 2ULL << 20;
  std::uint64_t recommended_granularity = 2ULL << 20;
  std::uint64_t virtual_memory = 1;
  std::uint64_t broken_virtual_memory = 0;  ///< Advertised, but cuMemCreate does not support it.
  std::uint64_t host_pages = 1;
  std::uint64_t pageable_access = 0;
  std::uint64_t integrated = 0;
  std::uint64_t managed = 1;
  std::uint64_t peer_access = 1;
  std::uint64_t posix_fd = 1;
  std::uint64_t fabric = 0;  ///< Advertised, but not permitted.
  std::uint64_t rdma = 1;
  std::uint64_t broken_rdma = 0;        ///< Advertised, but pages that ask for it cannot be opened.
  std::uint64_t hidden_free_bytes = 0;  ///< Can be had, but cuMemGetInfo does not call it free.
  std::uint64_t seed = 1;
  std::uint64_t nvml_init_error = 0;
  std::uint64_t nvml_pid_offset = 0;  ///< A container sees the host's process ids.
  std::uint64_t nvml_usage_unavailable = 0;
  std::uint64_t nvml_list_error = 0;  ///< Under MIG, processes cannot be listed for the whole GPU.
  std::uint64_t nvml_one_pid = 0;     ///< A sandbox lists all its processes under this id.
  std::uint64_t nvml_mps = 0;         ///< The server is listed, and its clients are listed apart.
  std::uint64_t nvml_other_processes = 1;  ///< How many share `other_process_bytes`.
  std::uint64_t corrupt_copies = 0;        ///< Flips a byte in each copy to the host.

  static Settings from_environment();
  void apply(std::string_view text);
};

}  // namespace ullage::testing::driver_model
