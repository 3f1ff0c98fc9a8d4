#pragma once

namespace ullage::detail {

/// Set by the build, from the project's one version number.
inline constexpr const char* kVersion = ULLAGE_VERSION;

}  // namespace ullage::detail
