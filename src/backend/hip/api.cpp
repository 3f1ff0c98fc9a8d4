#include "backend/hip/api.hpp"

#include <unistd.h>

#include <cerrno>
#include <optional>

#include <fmt/format.h>

namespace ullage::detail::hip {
namespace {

constexpr std::array kLibraryNames = {"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5",
                                      "libamdhip64.so"};

using cuda_like::unavailable;

Result<SharedLibrary> open_runtime() {
#if defined(__APPLE__)
  return unavailable("ROCm needs Linux");
#endif
  // PyTorch brings its own copy, and a second one would not know its streams or its memory.
  for (const char* name : kLibraryNames) {
    if (const std::optional<SharedLibrary> loaded = SharedLibrary::already_loaded(name)) {
      return *loaded;
    }
  }
  std::string trouble = "libamdhip64 is not on the library path or in /opt/rocm/lib";
  for (const std::string folder : {"", "/opt/rocm/lib/"}) {
    for (const char* name : kLibraryNames) {
      const std::string path = folder + name;
      Result<SharedLibrary> library = SharedLibrary::open(path.c_str());
      if (library) {
        return library;
      }
      // Any other words mean that it was found, and is damaged or lacks a library of its own.
      if (!std::string_view(library.error().what()).starts_with(path + ": cannot open")) {
        trouble = library.error().what();
      }
    }
  }
  return unavailable(fmt::format("no ROCm runtime was found ({})", trouble));
}

const char* guess_why_no_device() {
  if (::access("/dev/kfd", R_OK | W_OK) == 0) {
    return "HIP_VISIBLE_DEVICES or ROCR_VISIBLE_DEVICES may hide them";
  }
  return errno == ENOENT ? "there is no /dev/kfd, so amdgpu is not loaded or the container lacks it"
                         : "this user may not open /dev/kfd; join its group, often 'render'";
}

Error explain_failed_start(const Api& api, Code code) {
  switch (code) {
    case cuda_like::kNoDevice:
    case kInvalidDevice:
      return unavailable(fmt::format("the runtime finds no device; {}", guess_why_no_device()),
                         code);
    case kInsufficientDriver:
      return unavailable("the kernel's driver is too old for the runtime: " + api.describe(code),
                         code);
    default:
      return unavailable("the runtime cannot start: " + api.describe(code), code);
  }
}

}  // namespace

Result<std::shared_ptr<const Api>> Api::load() {
  const Result<SharedLibrary> library = open_runtime();
  if (!library) {
    return library.error();
  }
  const auto api = std::make_shared<Api>();
  if (!library->find("hipRuntimeGetVersion", api->hipRuntimeGetVersion) ||
      !library->find("hipGetErrorString", api->hipGetErrorString) ||
      !library->find("hipGetLastError", api->get_last_error.call)) {
    return unavailable("libamdhip64 is not a HIP runtime");
  }
  int number = 0;
  if (const Code code = api->hipRuntimeGetVersion(&number); code != kSuccess) {
    api->dismiss(code);
    return explain_failed_start(*api, code);
  }
  api->version = {number / 10'000'000, number / 100'000 % 100};
  if (api->version.is_before(kLeastVersion)) {
    return unavailable(fmt::format("the runtime is too old: it is HIP {}, and {} is needed",
                                   format_version(api->version), format_version(kLeastVersion)));
  }
  if (const Status status = api->bind(*library); !status) {
    return status.error();
  }
  // Some releases start without a device, and say so only when they are asked to count.
  int count = 0;
  Code code = api->try_call(api->initialise, 0U);
  if (code == kSuccess) {
    code = api->try_call(api->count_devices, &count);
  }
  if (code != kSuccess) {
    return explain_failed_start(*api, code);
  }
  return {api};
}

Status Api::bind(const SharedLibrary& library) {
  const char* missing = nullptr;
#define ULLAGE_RESOLVE(member, name) library.bind(#name, member, missing);
  ULLAGE_HIP_FUNCTIONS(ULLAGE_RESOLVE)
  if (version.release >= 6) {
    ULLAGE_HIP_6_FUNCTIONS(ULLAGE_RESOLVE)
  } else {
    ULLAGE_HIP_5_FUNCTIONS(ULLAGE_RESOLVE)
  }
#undef ULLAGE_RESOLVE
  if (missing != nullptr) {
    return unavailable(fmt::format("HIP {} lacks {}", format_version(version), missing));
  }
  return {};
}

const char* Api::words_for(Code code) const noexcept {
  return hipGetErrorString(code);
}

void Api::dismiss(Code code) const noexcept {
  // From ROCm 7 "not ready" is not kept, so what lingers then is the user's, and must stay.
  if (code != cuda_like::kNotReady || version.release < 7) {
    get_last_error.call();
  }
}

std::string format_version(Version version) {
  return fmt::format("{}.{}", version.release, version.update);
}

}  // namespace ullage::detail::hip
