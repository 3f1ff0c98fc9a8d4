#pragma once

#include "core/bytes.hpp"
#include "ullage/result.hpp"

namespace ullage::cli {

/// What Metal recommends that a process hold, of which PyTorch's limits on MPS are fractions.
Result<detail::Bytes> metal_working_set();

}  // namespace ullage::cli
