#pragma once

#include "core/bytes.hpp"

/// The calls that the host code makes on macOS, played on Linux. The folder `darwin` declares them,
/// with only the fields that are read; `./dev cross-check` holds the code to Apple's own headers.
namespace ullage::testing::darwin {

inline constexpr detail::Bytes kPage = 16 * detail::kKiB;

struct Machine {
  detail::Bytes installed = 16 * detail::kGiB;
  unsigned free_pages = 1U << 18;
  unsigned inactive_pages = 1U << 18;
  bool answers = true;  ///< Whether the Mach calls succeed.
  int host_port_references = 0;
  int mappings_until_refusal = -1;  ///< One `mmap` fails after this many, unless it is negative.
  bool pages_are_compressed = false;
};

Machine& machine();

/// Pages that have been unmapped, but that the kernel keeps while a part of their mapping lives.
detail::Bytes orphaned_bytes();

/// Ends the process if the code under test has broken `rule`.
void require(bool is_kept, const char* rule);

}  // namespace ullage::testing::darwin
