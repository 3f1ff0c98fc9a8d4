#pragma once

#include "ullage/result.hpp"

namespace ullage::detail {

/// Fails, naming both, if another copy of libullage was loaded before this one. The process's
/// shared pools belong to the first: a second set would double every budget.
Status check_this_is_the_first_copy();

}  // namespace ullage::detail
