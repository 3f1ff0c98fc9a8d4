#include "backend/cuda_like/api.hpp"

#include <algorithm>

#include <fmt/format.h>

namespace ullage::detail::cuda_like {

Status Api::check(const char* function, Code code) const {
  if (code == kSuccess) {
    return {};
  }
  if (code == kDeinitialised) {
    return Error(ErrorCode::unavailable,
                 fmt::format("{} has shut down, since the process is exiting", vendor), code);
  }
  if (std::find(sticky_codes_.begin(), sticky_codes_.end(), code) != sticky_codes_.end()) {
    return Error(ErrorCode::device_lost,
                 fmt::format("earlier work on the device failed: {}. Its memory is lost, and only "
                             "a new process can use it again",
                             describe(code)),
                 code);
  }
  return Error(code == kOutOfMemory ? ErrorCode::out_of_memory : ErrorCode::system,
               fmt::format("{} failed: {}", function, describe(code)), code);
}

std::string Api::describe(Code code) const {
  const char* words = words_for(code);
  return fmt::format("{} ({} error {})", words != nullptr ? words : "an unknown error", vendor,
                     code);
}

bool Api::has(Ordinal device, int attribute) const noexcept {
  int value = 0;
  return try_call(get_attribute, &value, attribute, device) == kSuccess && value != 0;
}

}  // namespace ullage::detail::cuda_like
