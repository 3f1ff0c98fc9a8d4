#include "advise/pool_errors.hpp"

#include <string>

#include <fmt/format.h>

#include "core/errors.hpp"
#include "core/size_text.hpp"
#include "core/text.hpp"

namespace ullage::detail {
namespace {

std::string holdings(const Statistics& pool, const PoolContext& context) {
  std::string text = fmt::format("{} is live in {}", format_size(pool.live_bytes),
                                 count_of(pool.live_blocks, "block"));
  if (pool.spilled_bytes > 0) {
    text += fmt::format(" ({} of it spilled)", format_size(pool.spilled_bytes));
  }
  if (pool.paused_bytes > 0) {
    text += fmt::format(" ({} of it paused)", format_size(pool.paused_bytes));
  }
  if (pool.pending_bytes > 0) {
    text += fmt::format(" and {} is kept for graphs", format_size(pool.pending_bytes));
  }
  if (pool.stranded_bytes > 0) {
    text += fmt::format(" and {} is stranded in partly used {}", format_size(pool.stranded_bytes),
                        context.has_virtual_memory ? "pages" : "slabs");
  }
  if (context.has_capture && pool.idle_bytes > 0) {
    text += fmt::format(" and {} is idle but cannot move during a graph's capture",
                        format_size(pool.idle_bytes));
  }
  if (context.inherited_live > 0) {
    text += fmt::format(" (this process is a fork, and began with its parent's {})",
                        format_size(context.inherited_live));
  }
  return text;
}

std::string budget_cause_and_cure(const Refusal& refusal) {
  const Bytes budget = refusal.statistics.budget_bytes.value_or(0);
  const Bytes needed = refusal.shortage.budget_needed;
  // Rounded up, so that it can be typed in as it stands.
  const bool is_vast = needed >= 64 * kGiB;
  const Bytes unit = is_vast ? kGiB : kMiB;
  const std::string raise =
      fmt::format("raise {} to at least {}{} (later requests may need more)", refusal.limit.name(),
                  round_up(needed, unit) / unit, is_vast ? "GiB" : "MiB");
  if (refusal.requested > budget) {
    return fmt::format("The request alone is larger than the budget. Ask for less at once, or {}.",
                       raise);
  }
  return fmt::format(
      "Together they pass the budget by {}. Free what is no longer needed, use a smaller batch, or "
      "{}.",
      format_size(needed - budget), raise);
}

std::string cause_and_cure(const Refusal& refusal, const PoolContext& pool) {
  const std::optional<Error>& driver_error = refusal.shortage.driver_error;
  const std::string reason = driver_error ? fmt::format(": {}", driver_error->what()) : "";
  const bool is_host = pool.device == "host";
  const std::string cure = fmt::format(
      "Free what is no longer needed, use a smaller batch, or {}.",
      is_host ? "give the process more memory" : "see who else holds it with `ullage info`");
  switch (refusal.shortage.kind) {
    case Shortage::Kind::budget:
      return budget_cause_and_cure(refusal);
    case Shortage::Kind::device:
      return fmt::format("The {} refused the memory{}. {}", is_host ? "system" : "driver", reason,
                         cure);
    case Shortage::Kind::address_space:
      return fmt::format("There is no address space for it{}. {}", reason, cure);
    case Shortage::Kind::block_size:
      return fmt::format("The device allows no block over {}. Split it into smaller ones.",
                         format_size(refusal.shortage.largest_block));
    case Shortage::Kind::records:
    case Shortage::Kind::fault:
      break;
  }
  return fmt::format("There is no room for the pool's own records{}. {}", reason, cure);
}

}  // namespace

Error describe_refusal(const Refusal& refusal, const PoolContext& pool) {
  const std::optional<Bytes> budget = refusal.statistics.budget_bytes;
  const std::optional<Error>& driver_error = refusal.shortage.driver_error;
  if (refusal.shortage.kind == Shortage::Kind::fault) {
    return with_prefix(fmt::format("cannot allocate on {}", pool.device), *driver_error);
  }
  const std::string message =
      fmt::format("out of memory on {}: asked for {} ({} bytes) with {}, while {}. {}{}",
                  pool.device, format_size(refusal.requested), refusal.requested,
                  budget ? "a budget of " + format_size(*budget) : "no budget",
                  holdings(refusal.statistics, pool), cause_and_cure(refusal, pool),
                  describe_failed_spill(refusal, pool.is_under_run));
  return {ErrorCode::out_of_memory, message, driver_error ? driver_error->driver_code() : 0};
}

std::string describe_failed_spill(const Refusal& refusal, bool is_under_run) {
  const std::optional<Shortage>& shortage = refusal.of_spill;
  if (!shortage) {
    return "";
  }
  if (shortage->kind == Shortage::Kind::budget) {
    return fmt::format(" Nor could it spill: that needs {} of at least {}MiB.",
                       is_under_run ? "a --spill-limit" : "a spill limit",
                       round_up(shortage->budget_needed, kMiB) / kMiB);
  }
  return fmt::format(" Nor could it spill: {}.", shortage->driver_error
                                                     ? shortage->driver_error->what()
                                                     : "there is no room in the next tier");
}

Error describe_overflow(std::string_view what, Bytes size) {
  return {ErrorCode::invalid_argument,
          fmt::format("{} of {} bytes overflows: sizes are under 2^63, so it may have come from a "
                      "negative number",
                      what, size)};
}

Error describe_bad_free(FreeOutcome outcome, Address address, std::string_view device) {
  const auto error = [&](ErrorCode code, std::string_view problem) {
    return Error(code, fmt::format("cannot free {:#x} on {}: {}", address, device, problem));
  };
  if (outcome == FreeOutcome::foreign) {
    return error(ErrorCode::foreign_block, "it is foreign: this pool did not allocate it");
  }
  if (outcome == FreeOutcome::interior) {
    return error(ErrorCode::invalid_free, "it points inside a block, not at its start");
  }
  if (outcome == FreeOutcome::no_records) {
    return error(ErrorCode::out_of_memory, "the heap is full, so the block stays allocated");
  }
  return error(ErrorCode::invalid_free, "double free: the block there was already freed");
}

}  // namespace ullage::detail
