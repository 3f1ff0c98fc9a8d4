#include "analysis/verdict_text.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "core/size_text.hpp"
#include "core/text.hpp"

namespace ullage::detail::analysis {
namespace {

constexpr std::size_t kMostLinesShown = 6;

/// With `label` before its first line, and spaces before the others.
std::string wrapped_paragraph(std::string_view label, std::string_view text, std::size_t width) {
  std::string paragraph;
  std::string line;
  for (const std::string_view word : split(text, ' ')) {
    if (!line.empty() && label.size() + line.size() + 1 + word.size() > width) {
      paragraph += line + "\n" + std::string(label.size(), ' ');
      line.clear();
    }
    line += fmt::format("{}{}", line.empty() ? "" : " ", word);
  }
  return fmt::format("{}{}{}\n", label, paragraph, line);
}

std::string facts_table(const Recording& recording, const DeviceHistory& device,
                        const Findings& findings) {
  std::string text;
  const auto add = [&](std::string_view name, const std::string& value) {
    text += fmt::format("{:<9}  {}\n", name, value);
  };
  if (const std::optional<Failure>& oom = findings.oom) {
    const FrameId site = recording.stacks.site(oom->stack);
    const std::string place = site == kNoFrame ? "" : ", at " + recording.stacks.describe(site);
    add("requested", format_size(oom->requested) + place);
    add("live", format_size(oom->live));
    add("reserved", format_size(oom->reserved));
  } else {
    add("live peak", format_size(device.live_peak));
    add("reserved", format_size(device.reserved_peak));
  }
  if (findings.capacity) {
    add("available", format_size(*findings.capacity));
  }
  add("history", describe_history(device));
  add("cause", findings.cause);
  return text;
}

std::string holders_table(const CallStacks& stacks, const Findings& findings) {
  std::string text = findings.oom ? "Live at that moment:\n" : "Live at the peak:\n";
  const auto add = [&](Bytes bytes, std::uint64_t blocks, const std::string& place) {
    text +=
        fmt::format("{:>12}  {:<13} {}\n", format_size(bytes), count_of(blocks, "block"), place);
  };
  Holder rest;
  for (std::size_t index = 0; index < findings.holders.size(); ++index) {
    const Holder& holder = findings.holders[index];
    if (index < kMostLinesShown) {
      add(holder.bytes, holder.blocks, stacks.describe(holder.site));
    } else {
      rest.bytes += holder.bytes;
      rest.blocks += holder.blocks;
    }
  }
  if (rest.blocks > 0) {
    add(rest.bytes, rest.blocks, count_of(findings.holders.size() - kMostLinesShown, "other line"));
  }
  return text;
}

std::string leaks_table(const CallStacks& stacks, std::span<const Leak> leaks) {
  std::string text = "Growing with each step:\n";
  for (const Leak& leak : leaks.first(std::min(leaks.size(), kMostLinesShown))) {
    text += fmt::format("{:>12}  {:<13} {}\n", "+" + format_size(leak.bytes_per_step),
                        count_of(leak.steps, "time"), stacks.describe(leak.site));
  }
  return text;
}

std::string other_devices(const Recording& recording, const DeviceHistory& main) {
  std::string text;
  for (const DeviceHistory& device : recording.devices) {
    if (&device != &main) {
      text += fmt::format("{} had a live peak of {}{}.\n", printable(device.name),
                          format_size(device.live_peak),
                          device.refusals.empty() ? "" : ", and ran out too");
    }
  }
  return text;
}

std::string headline(const DeviceHistory& device, const Findings& findings) {
  const std::string name = printable(device.name);
  if (!findings.oom && device.history == History::none) {
    return fmt::format("No history is recorded, so this is about what {} held at the end.\n", name);
  }
  if (!findings.oom && !device.refusals.empty()) {
    return fmt::format("The job got well past its last refusal, so this is about the peak on {}.\n",
                       name);
  }
  if (!findings.oom) {
    return fmt::format("No refusal is recorded, so this is about the peak on {}.\n", name);
  }
  const auto later = std::span(device.events).subspan(findings.moment);
  const bool went_on = std::any_of(later.begin(), later.end(), [](const Event& event) {
    return event.action == Action::allocate;
  });
  return fmt::format("Out of memory on {}{}.\n", name, went_on ? ", though the job went on" : "");
}

}  // namespace

std::string verdict_text(const Recording& recording, std::size_t width) {
  if (recording.devices.empty()) {
    return "It records no memory on any device.\n";
  }
  const DeviceHistory& device = main_device(recording);
  const Findings findings = examine(recording, device);

  std::string text = headline(device, findings);
  text += "\n" + facts_table(recording, device, findings);
  text += "\n" + wrapped_paragraph("", findings.summary, width);
  if (!findings.holders.empty()) {
    text += "\n" + holders_table(recording.stacks, findings);
  }
  if (!findings.leaks.empty()) {
    text += "\n" + leaks_table(recording.stacks, findings.leaks);
  }
  text += findings.cures.empty() ? "" : "\n";
  for (std::size_t index = 0; index < findings.cures.size(); ++index) {
    text += wrapped_paragraph(fmt::format("{}. ", index + 1), describe_cure(findings.cures[index]),
                              width);
  }
  if (recording.devices.size() > 1) {
    text += "\n" + other_devices(recording, device);
  }
  return text;
}

std::string describe_cure(const Cure& cure) {
  if (!cure.saved) {
    return cure.advice;
  }
  std::string_view outcome;
  if (cure.is_enough) {
    outcome =
        *cure.is_enough ? ", which is enough for this request" : ", which is not enough alone";
  }
  return fmt::format("{} That saves {}{}.", cure.advice, format_size(*cure.saved), outcome);
}

std::string describe_history(const DeviceHistory& device) {
  if (device.history == History::none) {
    return "no history";
  }
  return fmt::format("{} on {}, from {}", count_of(device.recorded_events, "event"),
                     count_of(device.stream_count, "stream"),
                     device.history == History::complete ? "the start" : "mid-run");
}

}  // namespace ullage::detail::analysis
