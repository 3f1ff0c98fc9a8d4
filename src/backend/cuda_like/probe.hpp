#pragma once

#include "backend/cuda_like/mapper.hpp"

namespace ullage::detail::cuda_like {

/// Tries what the pool needs of virtual memory, since drivers advertise it where it fails. It maps
/// two pages, copies across them, moves one and reads both back. Where releasing is in doubt, it
/// also watches their memory return while the addresses are still reserved.
Status probe_virtual_memory(const Gpu& gpu, HandleKind kind = {});

}  // namespace ullage::detail::cuda_like
