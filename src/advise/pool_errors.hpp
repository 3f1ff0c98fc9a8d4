#pragma once

#include <string>
#include <string_view>

#include "pool/failure.hpp"

namespace ullage::detail {

struct PoolContext {
  std::string_view device;
  Bytes inherited_live = 0;  ///< What was live when this process began as a fork.
  bool has_virtual_memory = true;
  bool has_capture = false;
  bool is_under_run = false;
};

/// States the request, who holds what, the cause and the cure.
Error describe_refusal(const Refusal& refusal, const PoolContext& pool);

/// A sentence, with a space before it, on why the next tier did not help. Empty if it was not
/// tried.
std::string describe_failed_spill(const Refusal& refusal, bool is_under_run);

/// For a size that is past `kMaxSize`. `what` is such as "a budget".
Error describe_overflow(std::string_view what, Bytes size);

/// `outcome` is neither `freed` nor `bad_stream`.
Error describe_bad_free(FreeOutcome outcome, Address address, std::string_view device);

}  // namespace ullage::detail
