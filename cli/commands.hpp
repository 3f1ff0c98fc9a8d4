#pragma once

#include "options.hpp"

namespace ullage::cli {

// Each takes the words after its name, and returns the exit status.

int run(Arguments arguments);

}  // namespace ullage::cli
