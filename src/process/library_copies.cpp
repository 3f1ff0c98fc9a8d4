#include "process/library_copies.hpp"

#include <dlfcn.h>

#include <fmt/format.h>

#include "core/text.hpp"
#include "core/version.hpp"

namespace ullage::detail {

Status check_this_is_the_first_copy() {
  // Asked by its soname, the loader gives the copy that it loaded first, wherever that came from.
  void* first = ::dlopen(ULLAGE_SONAME, RTLD_LAZY | RTLD_NOLOAD);
  if (first == nullptr) {
    return {};
  }
  void* first_version = ::dlsym(first, "ullage_version");
  ::dlclose(first);

  Dl_info theirs{};
  Dl_info ours{};
  if (::dladdr(first_version, &theirs) == 0 ||
      ::dladdr(reinterpret_cast<void*>(&check_this_is_the_first_copy), &ours) == 0 ||
      theirs.dli_fbase == ours.dli_fbase) {
    return {};
  }
  return Error(
      ErrorCode::unavailable,
      fmt::format("two copies of libullage are loaded: {} (version {}) owns this process's pools, "
                  "so {} (version {}) cannot; load it by the name {} to share the first",
                  quote(theirs.dli_fname), reinterpret_cast<const char* (*)()>(first_version)(),
                  quote(ours.dli_fname), kVersion, ULLAGE_SONAME));
}

}  // namespace ullage::detail
