#include "analysis/findings.hpp"

#include <algorithm>
#include <map>

#include "analysis/verdict/cures.hpp"
#include "analysis/verdict/diagnosis.hpp"
#include "analysis/verdict/evidence.hpp"
#include "core/size_text.hpp"

namespace ullage::detail::analysis {
namespace {

Failure last_refusal(const DeviceHistory& device) {
  const EventIndex index = device.refusals.back().event;
  const Event& refusal = device.events[index];
  Failure failure{index, refusal.stack, refusal.size, device.initial_live, device.initial_reserved};
  for (const Event& event : std::span(device.events).first(index)) {
    failure.live += event.live_change();
    failure.reserved += event.reserved_change();
  }
  return failure;
}

/// Whether the job went on to hold far more, as when it probes for a size at its start. What it
/// then did with its memory matters more.
bool was_left_behind(const DeviceHistory& device, const Failure& refusal) {
  return device.events_to_live_peak > refusal.event && device.live_peak / 2 > refusal.live;
}

std::optional<Bytes> capacity_at(const DeviceHistory& device, const Failure& oom) {
  const Refused& refused = device.refusals.back();
  if (refused.device_free && *refused.device_free <= kMaxSize) {
    return oom.reserved + *refused.device_free;
  }
  return refused.what_ran_out == "budget" ? device.budget : std::nullopt;
}

Allocator allocator_of(const Recording& recording, const DeviceHistory& device) {
  if (recording.format == Format::ullage_trace) {
    return Allocator::ullage;
  }
  return device.is_expandable ? Allocator::pytorch_expandable : Allocator::pytorch;
}

/// How many events have happened just after the last one with that action.
std::size_t events_to_last(const DeviceHistory& device, Action action) {
  const auto found = std::find_if(device.events.rbegin(), device.events.rend(),
                                  [&](const Event& event) { return event.action == action; });
  return static_cast<std::size_t>(device.events.rend() - found);
}

/// How many events have happened when reserved memory first reaches its peak.
std::size_t events_to_reserved_peak(const DeviceHistory& device) {
  Bytes reserved = device.initial_reserved;
  std::size_t count = 0;
  for (; reserved < device.reserved_peak; ++count) {
    reserved += device.events[count].reserved_change();
  }
  return count;
}

Allocation largest_at(const DeviceHistory& device, const Findings& findings) {
  Allocation largest;
  if (findings.oom) {
    largest = {.size = findings.oom->requested, .stack = findings.oom->stack};
  }
  for (const Allocation& block : device.blocks) {
    if (block.size > largest.size && block.is_live_after(findings.moment)) {
      largest = block;
    }
  }
  return largest;
}

Evidence gather_evidence(const Recording& recording, const DeviceHistory& device,
                         const Findings& findings) {
  const std::optional<Failure>& oom = findings.oom;
  Evidence evidence{.recording = recording,
                    .device = device,
                    .findings = findings,
                    .allocator = allocator_of(recording, device),
                    .wanted = oom ? oom->live + oom->requested : device.live_peak,
                    .largest = largest_at(device, findings),
                    .phases = find_phases(recording.stacks)};
  evidence.leaks = find_leaks(recording.stacks, evidence.phases, device, findings.moment);
  if (!oom) {
    // A slow leak may not have made the peak yet. A job that ends frees everything, so this looks
    // just before that.
    Leaks later = find_leaks(recording.stacks, evidence.phases, device,
                             events_to_last(device, Action::allocate));
    if (later.bytes > evidence.leaks.bytes) {
      evidence.leaks = std::move(later);
    }
  }
  const bool has_grown = !oom && device.reserved_peak > device.initial_reserved;
  evidence.stranding = find_stranding(
      recording, device, has_grown ? events_to_reserved_peak(device) : findings.moment);
  return evidence;
}

/// A setting is the cheapest cure, so it is told first even if another would save more.
std::string word_of_a_setting(const std::vector<Cure>& cures) {
  for (const std::string_view kind : {"expandable-segments", "max-split-size"}) {
    for (const Cure& cure : cures) {
      if (cure.kind == kind && cure.is_enough == true) {
        return " A PyTorch setting is enough for this request. " + cure.advice;
      }
    }
  }
  return "";
}

}  // namespace

std::vector<Holder> holders_after(const CallStacks& stacks, const DeviceHistory& device,
                                  std::size_t count) {
  std::map<FrameId, Holder> by_site;
  for (const Allocation& block : device.blocks) {
    if (!block.is_live_after(count)) {
      continue;
    }
    Holder& holder = by_site[stacks.site(block.stack)];
    holder.site = stacks.site(block.stack);
    holder.bytes += block.size;
    ++holder.blocks;
    if (block.size > holder.largest_block) {
      holder.largest_block = block.size;
      holder.stack = block.stack;
    }
  }
  std::vector<Holder> holders;
  holders.reserve(by_site.size());
  for (const auto& [site, holder] : by_site) {
    holders.push_back(holder);
  }
  std::stable_sort(holders.begin(), holders.end(),
                   [](const Holder& a, const Holder& b) { return a.bytes > b.bytes; });
  return holders;
}

Findings examine(const Recording& recording, const DeviceHistory& device) {
  Findings findings;
  findings.moment = device.events_to_live_peak;
  if (!device.refusals.empty() && !was_left_behind(device, last_refusal(device))) {
    findings.oom = last_refusal(device);
    findings.capacity = capacity_at(device, *findings.oom);
    findings.moment = findings.oom->event;
  }
  findings.holders = holders_after(recording.stacks, device, findings.moment);
  findings.fits = compare_allocators(device);

  const Evidence evidence = gather_evidence(recording, device, findings);
  const Diagnosis diagnosis = diagnose(evidence);
  findings.cures = find_cures(evidence, diagnosis);
  findings.leaks = evidence.leaks.sites;
  findings.cause = name_of(diagnosis.culprit);
  findings.site = diagnosis.site;
  findings.summary = diagnosis.summary + word_of_a_setting(findings.cures);
  if (device.spilled_peak > 0) {
    findings.summary += " Up to " + format_size(device.spilled_peak) + " was spilled at once.";
  }
  return findings;
}

const DeviceHistory& main_device(const Recording& recording) {
  const auto claim_of = [](const DeviceHistory& device) {
    const bool was_refused = !device.refusals.empty();
    const std::uint64_t time =
        was_refused ? device.events[device.refusals.back().event].time_ns : 0;
    return std::tuple(was_refused, time, device.live_peak);
  };
  return *std::max_element(
      recording.devices.begin(), recording.devices.end(),
      [&](const DeviceHistory& a, const DeviceHistory& b) { return claim_of(a) < claim_of(b); });
}

}  // namespace ullage::detail::analysis
