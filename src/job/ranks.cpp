#include "job/ranks.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "core/text.hpp"

namespace ullage::detail {
namespace {

/// The names of one launcher's variables.
struct Launcher {
  const char* rank;
  const char* count;
  const char* local_count;
};

/// The innermost comes first: Slurm may start MPI, and either may start torchrun.
constexpr std::array kLaunchers = {
    Launcher{"RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE"},
    Launcher{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"},
    Launcher{"PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS"},
    // A batch script has SLURM_NTASKS too, but only `srun` sets the step's figures.
    Launcher{"SLURM_PROCID", "SLURM_NTASKS", "SLURM_STEP_TASKS_PER_NODE"},
};

std::optional<std::uint64_t> number_in(const char* name) noexcept {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): none is safer.
  return value != nullptr ? leading_number(value) : std::nullopt;
}

const Launcher& current_launcher() noexcept {
  const auto* found = std::find_if(kLaunchers.begin(), kLaunchers.end(),
                                   [](const Launcher& each) { return number_in(each.rank); });
  return found != kLaunchers.end() ? *found : kLaunchers.front();
}

}  // namespace

std::optional<std::uint64_t> launcher_rank() noexcept {
  return number_in(current_launcher().rank);
}

std::optional<std::uint64_t> launcher_rank_count() noexcept {
  return number_in(current_launcher().count);
}

std::uint64_t rank_among_others() noexcept {
  return launcher_rank_count() > 1U ? launcher_rank().value_or(0) : 0;
}

std::uint64_t local_rank_count() noexcept {
  constexpr std::uint64_t kMostBelieved = 1024;
  for (const Launcher& launcher : kLaunchers) {
    if (const std::optional<std::uint64_t> count = number_in(launcher.local_count)) {
      return std::clamp<std::uint64_t>(*count, 1, kMostBelieved);
    }
  }
  return 1;
}

}  // namespace ullage::detail
