#include "backend/host/refusal_reason.hpp"

#include <cerrno>
#include <optional>
#include <string>

#include <fmt/format.h>

#include "backend/host/system_memory.hpp"
#include "core/size_text.hpp"

namespace ullage::detail {
namespace {

using Reason = std::optional<std::string>;

Reason past_ulimit(const char* name, std::optional<Bytes> limit, Bytes used, Bytes size) {
  if (!limit || size <= excess_over(*limit, used)) {
    return std::nullopt;
  }
  return fmt::format("{} allows {}, and the process has {}", name, format_size(*limit),
                     format_size(used));
}

Reason past_mapping_limit() {
  constexpr std::uint64_t kMappingsForOneCall = 4;
  const std::optional<std::uint64_t> limit = os::mapping_limit();
  if (!limit || os::mapping_count().value_or(0) + kMappingsForOneCall < *limit) {
    return std::nullopt;
  }
  return fmt::format("the process has used up vm.max_map_count ({} mappings)", *limit);
}

Error refusal(Reason ulimit_reason, const char* otherwise, int error_number) {
  if (error_number != ENOMEM) {
    return system_error("cannot map memory", error_number);
  }
  const Reason reason = ulimit_reason ? std::move(ulimit_reason) : past_mapping_limit();
  return {ErrorCode::out_of_memory, reason.value_or(otherwise), error_number};
}

}  // namespace

Error explain_refused_addresses(Bytes size, int error_number) {
  return refusal(past_ulimit("ulimit -v", os::address_limit(), os::memory_of().addresses, size),
                 "the process has no free range that large", error_number);
}

Error explain_refused_pages(Bytes size, int error_number) {
  return refusal(past_ulimit("ulimit -d", os::data_limit(), os::memory_of().writable, size),
                 "it is more than the machine can promise", error_number);
}

}  // namespace ullage::detail
