#pragma once

#include <optional>
#include <string>

#include <nlohmann/json.hpp>

namespace ullage::commands {

using Json = nlohmann::ordered_json;

template <typename T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json(nullptr);
}

/// On one line, unless it is indented. Text that is not UTF-8 is mended, not refused.
inline std::string format_json(const Json& document, int indent = -1) {
  return document.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace ullage::commands
