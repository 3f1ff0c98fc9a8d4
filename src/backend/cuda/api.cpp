#include "backend/cuda/api.hpp"

#include <fmt/format.h>

namespace ullage::detail::cuda {
namespace {

using cuda_like::unavailable;

Error explain_failed_start(const Api& api, Code code) {
  switch (code) {
    case kStubLibrary:
      return unavailable(
          "libcuda.so.1 is the toolkit's stub, not a driver; take its folder off the library path",
          code);
    case cuda_like::kNoDevice:
      return unavailable("the driver finds no device; CUDA_VISIBLE_DEVICES may hide them", code);
    case kDriverMismatch:
    case kCompatibilityNotSupported:
      return unavailable(
          "libcuda.so.1 does not match the kernel's driver, as after an upgrade "
          "with no reboot: " +
              api.describe(code),
          code);
    case cuda_like::kNotInitialised:
      return unavailable("the driver cannot start, as in a fork of a process that used CUDA: " +
                             api.describe(code),
                         code);
    default:
      return unavailable("the driver cannot start: " + api.describe(code), code);
  }
}

/// Asks for the version that we declare. The newest may have another signature.
template <typename Signature>
void resolve(const Api& api, DriverFunction<Signature>& function, const char* name, int version,
             const char*& missing) {
  void* address = nullptr;
  const Code code =
      api.cuGetProcAddress_v2(name, &address, version, kLegacyStreamEntryPoints, nullptr);
  function = {name, reinterpret_cast<Signature*>(address)};
  if (code != kSuccess || address == nullptr) {
    missing = name;
  }
}

}  // namespace

Result<std::shared_ptr<const Api>> Api::load() {
  const Result<SharedLibrary> library = SharedLibrary::open("libcuda.so.1");
  if (!library) {
    return unavailable(fmt::format("no NVIDIA driver was found ({})", library.error().what()));
  }
  const auto loaded = std::make_shared<Api>();
  Api& api = *loaded;
  if (!library->find("cuInit", api.cuInit) ||
      !library->find("cuDriverGetVersion", api.cuDriverGetVersion) ||
      !library->find("cuGetErrorString", api.cuGetErrorString)) {
    return unavailable("libcuda.so.1 is not a CUDA driver");
  }
  if (const Code code = api.cuDriverGetVersion(&api.driver_version); code != kSuccess) {
    return explain_failed_start(api, code);
  }
  if (api.driver_version < kLeastDriverVersion ||
      !library->find("cuGetProcAddress_v2", api.cuGetProcAddress_v2)) {
    return unavailable(fmt::format("the driver is too old: it is for CUDA {}, and {} is needed",
                                   format_version(api.driver_version),
                                   format_version(kLeastDriverVersion)));
  }
  if (const Code code = api.cuInit(0); code != kSuccess) {
    return explain_failed_start(api, code);
  }

  const char* missing = nullptr;
#define ULLAGE_RESOLVE(member, name, version) resolve(api, api.member, #name, version, missing);
  ULLAGE_CUDA_FUNCTIONS(ULLAGE_RESOLVE)
#undef ULLAGE_RESOLVE
  if (missing != nullptr) {
    return unavailable(fmt::format("the driver lacks {}", missing));
  }
  return {loaded};
}

const char* Api::words_for(Code code) const noexcept {
  const char* words = nullptr;
  return cuGetErrorString(code, &words) == kSuccess ? words : nullptr;
}

std::string format_version(int version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

}  // namespace ullage::detail::cuda
