#pragma once

#include <optional>

#include "advise/explain/message.hpp"
#include "core/bytes.hpp"

namespace ullage::detail {

/// What a message says of sizes. Few messages give more than the request.
struct OomFigures {
  std::optional<Bytes> requested;
  std::optional<Bytes> capacity;    ///< The device's total.
  std::optional<Bytes> free;        ///< On the device, as its driver counts.
  std::optional<Bytes> allocated;   ///< By the library, for live data.
  Bytes cached = 0;                 ///< Reserved by the library, but not allocated.
  Bytes in_private_pools = 0;       ///< Free, though PyTorch counts it as allocated too.
  std::optional<Bytes> in_process;  ///< All that the process holds, in any library.
  std::optional<Bytes> allowed;     ///< A cap that was configured.
  std::optional<Bytes> outside;     ///< What MPS calls "other allocations".
};

OomFigures read_figures(const OomMessage& message);

}  // namespace ullage::detail
