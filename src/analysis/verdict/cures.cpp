#include "analysis/verdict/cures.hpp"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "analysis/read/limits.hpp"
#include "analysis/verdict/what_if.hpp"
#include "core/size_text.hpp"
#include "core/text.hpp"

namespace ullage::detail::analysis {
namespace {

constexpr std::string_view kExpandableAdvice =
    "Set `PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True` before the job starts.";

struct PhaseCure {
  Phase phase;
  std::string_view kind;
  std::string_view advice;
};

constexpr std::array kPhaseCures = {
    PhaseCure{Phase::forward, "smaller-batch",
              "Halve what the forward pass allocates: use half the batch and accumulate gradients, "
              "or use checkpointing or `torch.autocast`."},
    PhaseCure{Phase::optimizer, "smaller-optimizer",
              "Halve what the optimiser allocates: pass `fused=True` or `foreach=False`, or keep "
              "its state in 8 bits or on the host."},
    PhaseCure{Phase::setup, "smaller-weights",
              "Halve the weights: load them in a lower precision, or share them between devices."},
};

/// PyTorch has no expandable segments there.
bool ran_on_windows(const CallStacks& stacks) {
  for (FrameId id = 0; id < stacks.frame_count(); ++id) {
    const Frame& frame = stacks.frame(id);
    if (frame.origin != Origin::native && frame.file.find(":\\") == 1) {
      return true;
    }
  }
  return false;
}

/// Whether those blocks are enough of the whole to be worth a word.
bool matters(const Evidence& evidence, const std::function<bool(const Allocation&)>& is_counted) {
  Bytes bytes = 0;
  for (const Allocation& block : evidence.device.blocks) {
    bytes += block.is_live_after(evidence.findings.moment) && is_counted(block) ? block.size : 0;
  }
  return bytes > evidence.wanted / 10;
}

auto in_phase(const Evidence& evidence, Phase phase) {
  return [&evidence, phase](const Allocation& block) {
    return evidence.phases[block.stack].phase == phase;
  };
}

std::string advice_on_leak(const Evidence& evidence) {
  return fmt::format(
      "Let go of what each step allocates{}. Keep only what you need of it, as with `.item()`{}: a "
      "loss or an output holds its whole graph.{}",
      evidence.at(evidence.leaks.sites.front().site),
      evidence.device.name.starts_with("host") ? "" : " or `.detach().cpu()`",
      evidence.leaks.may_be_needed
          ? " If a backward pass will need it all, shorten the loop or checkpoint it instead."
          : "");
}

/// Tries changes in a replay, and keeps those that help.
class CureSearch {
 public:
  CureSearch(const Evidence& evidence, const Diagnosis& diagnosis)
      : evidence_(evidence), diagnosis_(diagnosis), what_if_(evidence) {}

  std::vector<Cure> run() {
    if (evidence_.recording.format == Format::pytorch_snapshot) {
      try_allocators();
    }
    if (!evidence_.leaks.sites.empty()) {
      keep("fix-leak", advice_on_leak(evidence_), what_if_.without_leaks());
    }
    if (diagnosis_.culprit == Culprit::oversized_tensor) {
      try_halving_the_largest();
    } else {
      try_halving_phases();
      try_halving_the_top_holder();
    }
    return std::move(cures_);
  }

 private:
  void keep(std::string_view kind, std::string_view advice, Bytes needed) {
    keep(kind, advice, needed, what_if_.unchanged());
  }

  void keep(std::string_view kind, std::string_view advice, Bytes needed, Bytes needed_before) {
    const Findings& findings = evidence_.findings;
    const Bytes saved = excess_over(needed_before, needed);
    std::optional<bool> is_enough;
    if (findings.oom && findings.capacity && diagnosis_.culprit != Culprit::limit) {
      is_enough = needed <= *findings.capacity;
    }
    if (saved > needed_before / 100 || (saved > 0 && is_enough == true)) {
      cures_.push_back({std::string(kind), std::string(advice), saved, is_enough});
    }
  }

  void try_allocators() {
    // A replay packs the blocks from before the history, so it may miss what really was stranded.
    Bytes before = what_if_.unchanged();
    const Findings& findings = evidence_.findings;
    if (findings.capacity && diagnosis_.culprit == Culprit::fragmentation &&
        before <= *findings.capacity) {
      before = findings.oom->reserved + findings.oom->requested;
    }
    const bool is_windows = ran_on_windows(evidence_.recording.stacks);
    if (evidence_.allocator == Allocator::pytorch && !is_windows) {
      keep("expandable-segments", kExpandableAdvice,
           what_if_.with_allocator(Allocator::pytorch_expandable), before);
    }
    if (evidence_.allocator == Allocator::pytorch && diagnosis_.culprit == Culprit::fragmentation) {
      try_split_limits();
    }
    if (!is_windows) {
      keep("ullage-allocator", "Run the job under `ullage run --allocator ullage`.",
           what_if_.with_allocator(Allocator::ullage), before);
    }
  }

  void try_split_limits() {
    Bytes best_limit = 0;
    Bytes least = kUnlimited;
    for (const Bytes limit : {512 * kMiB, 128 * kMiB, 32 * kMiB}) {
      if (const Bytes needed = what_if_.with_split_limit(limit); needed < least) {
        best_limit = limit;
        least = needed;
      }
    }
    keep("max-split-size",
         fmt::format("Set `PYTORCH_CUDA_ALLOC_CONF=max_split_size_mb:{}` before the job starts.",
                     best_limit / kMiB),
         least);
  }

  void try_halving_the_largest() {
    const Allocation& largest = evidence_.largest;
    const auto is_like_it = [&](const Allocation& block) {
      return block.stack == largest.stack && block.size > largest.size / 2;
    };
    keep("split-tensor",
         fmt::format("Halve the tensor{}: work on it in chunks, or in a lower precision.",
                     evidence_.at(diagnosis_.site)),
         what_if_.with_halved(is_like_it));
  }

  void try_halving_phases() {
    for (const PhaseCure& cure : kPhaseCures) {
      const auto is_in_phase = in_phase(evidence_, cure.phase);
      if (matters(evidence_, is_in_phase)) {
        keep(cure.kind, cure.advice, what_if_.with_halved(is_in_phase));
      }
    }
  }

  void try_halving_the_top_holder() {
    const FrameId site = diagnosis_.site;
    const auto is_from_site = [&](const Allocation& block) {
      return evidence_.site_of(block.stack) == site;
    };
    if (diagnosis_.culprit == Culprit::live_data && site != kNoFrame &&
        matters(evidence_, is_from_site)) {
      keep("shrink-site",
           fmt::format("Halve what is allocated{}, or free it sooner.", evidence_.at(site)),
           what_if_.with_halved(is_from_site));
    }
  }

  const Evidence& evidence_;
  const Diagnosis& diagnosis_;
  WhatIf what_if_;
  std::vector<Cure> cures_;
};

Cure unmeasured(std::string_view kind, std::string_view advice) {
  return {std::string(kind), std::string(advice), std::nullopt, std::nullopt};
}

/// For when there is nothing to replay.
std::vector<Cure> likely_cures(const Evidence& evidence, const Diagnosis& diagnosis) {
  if (diagnosis.culprit == Culprit::oversized_tensor) {
    return {unmeasured("split-tensor",
                       fmt::format("Check the shape of the tensor{}, or work on it in chunks.",
                                   evidence.at(diagnosis.site)))};
  }
  std::vector<Cure> cures;
  if (diagnosis.culprit == Culprit::fragmentation && evidence.allocator == Allocator::pytorch &&
      !ran_on_windows(evidence.recording.stacks)) {
    cures.push_back(unmeasured("expandable-segments", kExpandableAdvice));
  }
  for (const PhaseCure& cure : kPhaseCures) {
    if (matters(evidence, in_phase(evidence, cure.phase))) {
      cures.push_back(unmeasured(cure.kind, cure.advice));
    }
  }
  return cures;
}

/// What no replay could put a figure on.
void add_plain_advice(const Evidence& evidence, const Diagnosis& diagnosis,
                      std::vector<Cure>& cures) {
  const auto add = [&](std::string_view kind, std::string_view advice) {
    cures.push_back(unmeasured(kind, advice));
  };
  const bool is_snapshot = evidence.recording.format == Format::pytorch_snapshot;
  if (diagnosis.culprit == Culprit::limit && is_snapshot) {
    add("raise-limit", "Raise or remove `torch.cuda.set_per_process_memory_fraction`.");
  }
  if (!is_snapshot && evidence.findings.oom) {
    const std::string& what_ran_out = evidence.device.refusals.back().what_ran_out;
    if (what_ran_out == "budget" && evidence.wanted <= kMostDeviceMemory) {
      add("raise-budget", fmt::format("Raise `--budget`: the tensors alone needed {} here, and may "
                                      "need more later.",
                                      format_size(evidence.wanted)));
    } else if (what_ran_out == "address-space") {
      add("raise-limit", "The process ran out of addresses: raise `ulimit -v`.");
    } else if (what_ran_out == "spill-limit") {
      add("raise-limit", "It could not spill past `--spill-limit`: raise that, or `--budget`.");
    } else if (what_ran_out == "next-tier") {
      add("raise-limit", "It had no room to spill: make some, or choose another `--spill-dir`.");
    }
  }
  if (is_snapshot && evidence.device.history != History::complete) {
    add("record-history",
        "To see where every block came from, call `torch.cuda.memory._record_memory_history()` "
        "before the job's first tensor, with no `max_entries`.");
  }
}

}  // namespace

std::vector<Cure> find_cures(const Evidence& evidence, const Diagnosis& diagnosis) {
  const bool can_replay =
      evidence.device.history != History::none && evidence.wanted <= kMostDeviceMemory;
  std::vector<Cure> cures =
      can_replay ? CureSearch(evidence, diagnosis).run() : likely_cures(evidence, diagnosis);
  add_plain_advice(evidence, diagnosis, cures);
  std::stable_sort(cures.begin(), cures.end(),
                   [](const Cure& a, const Cure& b) { return a.saved > b.saved; });
  return cures;
}

}  // namespace ullage::detail::analysis
