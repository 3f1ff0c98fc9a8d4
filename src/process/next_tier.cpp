#include "process/next_tier.hpp"

#include <fmt/format.h>

#include "core/file.hpp"
#include "core/log.hpp"
#include "core/text.hpp"
#include "job/ranks.hpp"
#include "job/settings.hpp"

namespace ullage::detail {
namespace {

constexpr Bytes kAvailablePerDirtyByte = 4;

Result<SpillMemory> open_disk(const DeviceContext& context, const SpillOptions& options) {
  if (!context.reaches_mapped_files()) {
    return Error(ErrorCode::unavailable,
                 "its memory is the host's, so only a file could help, and it cannot reach one");
  }
  const Result<std::string> folder = find_disk_folder(options.folder);
  if (!folder) {
    return folder.error();
  }
  // This is asked during a fork, when the pools are locked.
  const auto check_room = [](Bytes size) {
    const std::optional<HostMemory> host = HostMemoryReader().read();
    const bool has_room = !host || size < host->available / 2;
    return has_room ? Status() : Error(ErrorCode::out_of_memory, "memory is short too");
  };
  return SpillMemory{std::make_unique<FileBackend>(*folder, check_room),
                     "a file in " + quote(*folder)};
}

}  // namespace

Result<std::unique_ptr<NextTier>> NextTier::open(const DeviceInfo& device, DeviceContext& context,
                                                 const SpillOptions& options) {
  Result<SpillMemory> opened =
      device.unified ? open_disk(context, options) : context.open_spill(check_host_has_room);
  if (!opened) {
    return opened.error();
  }
  return std::make_unique<NextTier>(std::move(*opened));
}

NextTier::NextTier(SpillMemory opened)
    : opened_(std::move(opened)), file_(dynamic_cast<FileBackend*>(&source_of(opened_.memory))) {}

void NextTier::announce(const std::string& device, const RunSettings* run) noexcept {
  if (has_announced_.exchange(true)) {
    return;
  }
  try {
    if (run != nullptr && !run->is_first_to("spill-" + rank_label(rank_among_others()))) {
      return;
    }
    const std::optional<std::uint64_t> rank = launcher_rank();
    say(fmt::format("{}{} is full, so what does not fit spills to {}, which is slower", device,
                    rank ? fmt::format(" (rank {})", *rank) : "", opened_.name));
  } catch (const std::bad_alloc&) {
    say("memory is full, so what does not fit spills");
  }
}

void NextTier::note_handed_out(Bytes size) {
  // Half of the limit is being written to the disk while the other half is filled.
  handed_out_ += size;
  if (handed_out_ < dirty_limit_ / 2) {
    return;
  }
  handed_out_ = 0;
  if (const std::optional<HostMemory> host = reader_.read()) {
    dirty_limit_ = std::max(kLeastDirtyLimit, host->available / kAvailablePerDirtyByte);
  }
  if (file_->committed() > dirty_limit_) {
    file_->write_back(/*waits=*/true);
  }
}

void NextTier::note_available(Bytes available) noexcept {
  dirty_limit_ = std::max(kLeastDirtyLimit, available / kAvailablePerDirtyByte);
  if (file_->committed() > dirty_limit_) {
    file_->write_back(/*waits=*/false);
  }
}

}  // namespace ullage::detail
