#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/range.hpp"
#include "trace/python_stack.hpp"

// Says whose machine code an address is in. None of it waits for a library's constructor, which may
// itself be waiting for the calling thread.

namespace ullage::detail {

/// The program, or a library that it has loaded.
struct Binary {
  std::string path;  ///< Empty for the program.
  Address base = 0;  ///< What the loader added to the file's addresses.

  friend bool operator==(const Binary&, const Binary&) = default;
};

std::optional<Binary> binary_at(const void* code);

/// The calling thread's frames, from the one that `innermost` returns to, outwards. Each has its
/// binary as the file, and its symbol, or else its offset there, as the function.
std::vector<trace::SourcePlace> read_native_stack(const void* innermost);

}  // namespace ullage::detail
