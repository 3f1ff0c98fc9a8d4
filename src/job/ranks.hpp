#pragma once

#include <cstdint>
#include <optional>
#include <string>

// What torchrun, Ray Train, MPI and Slurm tell each process that they start.

namespace ullage::detail {

std::optional<std::uint64_t> launcher_rank() noexcept;

/// How many ranks there are on all machines, if the launcher says.
std::optional<std::uint64_t> launcher_rank_count() noexcept;

/// The rank, but 0 unless the launcher says that there are others.
std::uint64_t rank_among_others() noexcept;

/// How many ranks the launcher started on this machine; at least 1.
std::uint64_t local_rank_count() noexcept;

/// What a rank adds to its trace's name. It is empty for the first.
inline std::string rank_label(std::uint64_t rank) {
  return rank != 0 ? "rank" + std::to_string(rank) : "";
}

}  // namespace ullage::detail
