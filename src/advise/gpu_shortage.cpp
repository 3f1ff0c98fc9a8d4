#include "advise/gpu_shortage.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "advise/explain/figures.hpp"
#include "advise/explain/log_reader.hpp"
#include "core/size_text.hpp"

namespace ullage::detail {
namespace {

/// The limit on all that the allocator reserves which a request meets first.
Limit lowest_ceiling(const GpuShortage& gpu) {
  Limit lowest{gpu.reserved + gpu.free, LimitSource::device};
  // Raising a limit is no cure for what the device could not have given either.
  if (gpu.live + gpu.requested > lowest.bytes) {
    return lowest;
  }
  if (gpu.limit.bytes < lowest.bytes) {
    lowest = gpu.limit;
  }
  if (gpu.budget && excess_over(*gpu.budget, gpu.outside) < lowest.bytes) {
    lowest = {excess_over(*gpu.budget, gpu.outside), LimitSource::process};
  }
  return lowest;
}

std::string describe_holdings(const GpuShortage& gpu) {
  std::string text = fmt::format("Live tensors take {} of it", format_size(gpu.live));
  if (gpu.outside != 0) {
    text += fmt::format(", and the context and libraries {}{}",
                        gpu.is_outside_measured ? "" : "an assumed ", format_size(gpu.outside));
  }
  if (gpu.asleep != 0) {
    text += fmt::format("; {} that is asleep does not count", format_size(gpu.asleep));
  }
  return text + ".";
}

/// What would make room without raising a limit. It has no full stop, since more may follow.
std::string describe_cure(const GpuShortage& gpu, Bytes room) {
  const Bytes unused = excess_over(gpu.reserved, gpu.live);
  if (gpu.live + gpu.requested > room || gpu.reserved + gpu.requested <= room) {
    return "Free what is no longer needed, or use a smaller batch";
  }
  if (gpu.in_private_pools >= unused / 2) {
    return fmt::format(
        "It would fit but for {} that graphs and private pools keep. Delete those that you no "
        "longer use",
        format_size(gpu.in_private_pools));
  }
  const char* cure = "Free some of those";
  if (gpu.is_pytorchs_allocator) {
    cure = gpu.is_under_run ? "On CUDA, try --allocator expandable or --allocator ullage"
                            : R"(On CUDA, try install's allocator="expandable" or "ullage")";
  }
  return fmt::format("It would fit but for {} that is stranded between live tensors. {}",
                     format_size(unused), cure);
}

std::string describe_budget(const GpuShortage& gpu, const std::string& cure) {
  // PyTorch's expandable segments round a request up to whole pages of this size.
  const Bytes rounding = gpu.is_pytorchs_allocator ? 20 * kMiB : 0;
  const Bytes needed = round_up(gpu.outside + gpu.reserved + gpu.requested + rounding, 2 * kMiB);
  const bool has_room_for_tensors = gpu.outside < *gpu.budget;
  return fmt::format(
      "The budget of {} ran out, and not the device. {} {} raise {} to about {}MiB (later requests "
      "may need more).",
      format_size(*gpu.budget), describe_holdings(gpu),
      has_room_for_tensors ? cure + ", or" : "That leaves no room for tensors, so",
      gpu.is_under_run ? "--budget" : "the budget", needed / kMiB);
}

std::string describe_device(const GpuShortage& gpu, const std::string& cure) {
  const Bytes others = excess_over(gpu.total, gpu.reserved + gpu.outside + gpu.free);
  if (gpu.requested > gpu.total) {
    return "The request alone is larger than the device. Check its shape, or work in pieces.";
  }
  // A small remainder may be the driver's own.
  if (others > kGiB && gpu.requested <= gpu.free + others) {
    return fmt::format(
        "Other processes{} hold about {} of the device, and without them it would fit. "
        "`ullage info` and `nvidia-smi` show who they are.",
        gpu.is_outside_measured ? "" : ", or this one's libraries,", format_size(others));
  }
  return fmt::format("The device's {} ran out. {} {}.", format_size(gpu.total),
                     describe_holdings(gpu), cure);
}

}  // namespace

std::optional<GpuShortage> read_pytorch_shortage(std::string_view message) {
  LogReader reader;
  reader.read(message);
  const std::optional<OomMessage> found = reader.finish();
  const OomFigures figures = found ? read_figures(*found) : OomFigures{};
  if (!figures.requested || !figures.allocated || !figures.free) {
    return std::nullopt;
  }
  return GpuShortage{.requested = *figures.requested,
                     .live = excess_over(*figures.allocated, figures.in_private_pools),
                     .reserved = *figures.allocated + figures.cached,
                     .in_private_pools = figures.in_private_pools,
                     .free = *figures.free,
                     .is_pytorchs_allocator = true};
}

std::string add_cause(std::string message, const GpuShortage& shortage) {
  const Limit ceiling = lowest_ceiling(shortage);
  const std::size_t place = message.find("Of the allocated memory");
  if (ceiling.source == LimitSource::process && place != std::string::npos &&
      message.find(" allowed; ") == std::string::npos) {
    message.insert(place, format_size(ceiling.bytes + shortage.asleep) + " allowed; ");
  }
  return message + "\nullage: " + describe_shortage(shortage);
}

std::string describe_shortage(const GpuShortage& shortage) {
  const Limit ceiling = lowest_ceiling(shortage);
  const std::string cure = describe_cure(shortage, ceiling.bytes);
  switch (ceiling.source) {
    case LimitSource::process:
      return describe_budget(shortage, cure);
    case LimitSource::fraction:
      return fmt::format(
          "The memory fraction, which allows {}, ran out, and not the device. Live tensors take {} "
          "of it. {}, or raise it with set_per_process_memory_fraction.",
          format_size(ceiling.bytes), format_size(shortage.live), cure);
    case LimitSource::scope:
      return fmt::format(
          "The {} of an `ullage.budget` block ran out, and not the device. Live tensors take {} of "
          "it. {}.",
          format_size(ceiling.bytes), format_size(shortage.live), cure);
    case LimitSource::device:
      return describe_device(shortage, cure);
    default:
      return fmt::format(
          "A limit of {} ran out, and not the device. Live tensors take {} of it. {}, or raise {}.",
          format_size(ceiling.bytes), format_size(shortage.live), cure, ceiling.name());
  }
}

}  // namespace ullage::detail
