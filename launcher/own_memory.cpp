#include "launcher/own_memory.hpp"

#include <algorithm>
#include <filesystem>

#include <fmt/format.h>

#include "core/text.hpp"

namespace ullage::cli {
namespace {

using detail::Bytes;
using detail::excess_over;

std::optional<int> forked_from(int pid) {
  const std::string status = detail::read_text(fmt::format("/proc/{}/status", pid)).value_or("");
  const auto parent = static_cast<int>(detail::number_after(status, "PPid:").value_or(0));
  std::error_code gone;
  const bool is_same_program = std::filesystem::equivalent(
      fmt::format("/proc/{}/exe", pid), fmt::format("/proc/{}/exe", parent), gone);
  return is_same_program ? std::optional(parent) : std::nullopt;
}

void keep_if_further(std::optional<ProcessPeak>& furthest, const ProcessPeak& peak) {
  if (peak.excess() > (furthest ? furthest->excess() : 0)) {
    furthest = peak;
  }
}

}  // namespace

void OwnMemory::note_running(int pid, Bytes shared, const detail::Counters* counters) {
  const auto [entry, is_new] = running_.try_emplace(pid);
  ProcessPeak& peak = entry->second;
  peak.pid = pid;
  peak.largest_shared = std::max(peak.largest_shared, shared);
  peak.has_pool = counters != nullptr;
  peak.budget = settings_.first_host_budget();
  if (counters != nullptr && counters->host().budget == 0 && peak.budget) {
    budget_is_for_gpus_ = true;
    peak.budget = std::nullopt;
  }
  if (const std::optional<int> parent = is_new && peak.budget ? forked_from(pid) : std::nullopt) {
    const auto parents = running_.find(*parent);
    peak.imports =
        std::max(imports_of(*parent), parents != running_.end() ? parents->second.imports : 0);
  }
}

void OwnMemory::note_use(int pid, detail::MemoryUse use) {
  ProcessPeak& peak = running_[pid];
  if (use.data() > peak.use.data()) {
    peak.use = std::move(use);
  }
}

void OwnMemory::forget_all_but(std::span<const int> pids) {
  std::erase_if(running_, [&](const auto& entry) {
    const bool has_ended = std::find(pids.begin(), pids.end(), entry.first) == pids.end();
    if (has_ended) {
      close(entry.second);
    }
    return has_ended;
  });
}

OwnMemoryReport OwnMemory::finish(int root_pid, Bytes kernels_peak) {
  if (!largest_ && running_.empty()) {
    note_running(root_pid, 0, nullptr);
  }
  forget_all_but({});
  if (largest_) {
    // Code that was touched after the last sample must not pass for data.
    const Bytes not_code = largest_->use.mapped + largest_->use.shared;
    const Bytes code =
        std::max(largest_->use.code, excess_over(largest_->largest_shared, not_code));
    largest_->unsampled =
        excess_over(kernels_peak - kernels_peak / 16, largest_->use.data() + code);
    close(*largest_);
  }
  if (furthest_without_pool_ && !budget_is_for_gpus_) {
    keep_if_further(furthest_with_pool_, *furthest_without_pool_);
  }
  return {largest_, furthest_with_pool_};
}

Bytes OwnMemory::imports_of(int pid) const {
  return detail::read_number(imports_path(pid)).value_or(0);
}

std::string OwnMemory::imports_path(int pid) const {
  return fmt::format("{}/{}.imports", settings_.folder, pid);
}

void OwnMemory::close(ProcessPeak peak) {
  peak.imports = std::max(peak.imports, imports_of(peak.pid));
  std::error_code ignored;
  std::filesystem::remove(imports_path(peak.pid), ignored);
  keep_if_further(peak.has_pool ? furthest_with_pool_ : furthest_without_pool_, peak);
  if (!largest_ || peak.use.data() + peak.use.code >= largest_->use.data() + largest_->use.code) {
    largest_ = peak;
  }
}

}  // namespace ullage::cli
