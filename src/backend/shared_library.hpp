#pragma once

#include <dlfcn.h>

#include <optional>
#include <string>

#include "ullage/result.hpp"

namespace ullage::detail {

/// One of a driver's functions, with its name for errors.
template <typename Signature>
struct DriverFunction {
  const char* name;
  Signature* call = nullptr;
};

/// A vendor's library, loaded at run time. It is never unloaded, since drivers start threads.
class SharedLibrary {
 public:
  /// The error holds the loader's own words.
  static Result<SharedLibrary> open(const char* name) {
    void* handle = ::dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (handle == nullptr) {
      return Error(ErrorCode::unavailable, ::dlerror());  // NOLINT(concurrency-mt-unsafe)
    }
    return SharedLibrary(handle);
  }

  /// The copy that the process has, if any.
  static std::optional<SharedLibrary> already_loaded(const char* name) noexcept {
    void* handle = ::dlopen(name, RTLD_NOW | RTLD_LOCAL | RTLD_NOLOAD);
    return handle != nullptr ? std::optional(SharedLibrary(handle)) : std::nullopt;
  }

  /// Returns whether the library has that function.
  template <typename Function>
  bool find(const char* name, Function*& function) const noexcept {
    function = reinterpret_cast<Function*>(::dlsym(handle_, name));
    return function != nullptr;
  }

  /// Binds `function` to the library's own of that name. If there is none, `missing` gets the name.
  template <typename Signature>
  void bind(const char* name, DriverFunction<Signature>& function,
            const char*& missing) const noexcept {
    function.name = name;
    if (!find(name, function.call)) {
      missing = name;
    }
  }

 private:
  explicit SharedLibrary(void* handle) noexcept : handle_(handle) {}

  void* handle_;
};

}  // namespace ullage::detail
