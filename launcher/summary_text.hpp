#pragma once

#include "launcher/summary.hpp"

namespace ullage::cli {

/// Writes a finished job's figures and advice to standard error.
void say_summary(const RunSummary& summary);

/// If the job died of memory, prints the verdict on its trace, or says how to get one.
void explain_death(const RunSummary& summary);

}  // namespace ullage::cli
