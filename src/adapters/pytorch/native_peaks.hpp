#pragma once

#include <optional>
#include <string_view>

#include "core/bytes.hpp"

namespace ullage::detail {

/// The most that PyTorch's own allocator has had allocated on a device since the last call. The
/// count begins again from `live`, and PyTorch's own peak is left alone. `kind` is "cuda", "hip" or
/// "xpu". Unset if that allocator's work cannot be seen.
std::optional<Bytes> restart_native_peak(std::string_view kind, int index, Bytes live);

}  // namespace ullage::detail
