#include "toolkit/figures/frameworks.hpp"

#include <cxxabi.h>

#include <cstdlib>
#include <set>
#include <typeinfo>

#include "core/weak_list.hpp"
#include "process/devices.hpp"

namespace ullage {
namespace detail {
namespace {

WeakList<Framework>& attached = *new WeakList<Framework>;

/// Never empty. ullage loads a driver of its own only if no framework has the device.
Result<Frameworks> frameworks_on(const std::string& device) {
  Frameworks found;
  for (const std::shared_ptr<Framework>& framework : all_frameworks()) {
    const Result<bool> has_it = ask(framework, &Framework::has_device, device);
    if (!has_it) {
      return has_it.error();
    }
    if (*has_it) {
      found.push_back(framework);
    }
  }
  if (!found.empty()) {
    return found;
  }
  const Result<DeviceState*> own = find_device(device);
  return own ? Result<Frameworks>({own_pools()}) : own.error();
}

}  // namespace

Frameworks all_frameworks() {
  Frameworks all = attached.living();
  all.push_back(own_pools());
  return all;
}

Error error_from(const std::exception& thrown) {
  const char* mangled = typeid(thrown).name();
  const std::unique_ptr<char, void (*)(void*)> name(
      abi::__cxa_demangle(mangled, nullptr, nullptr, nullptr), std::free);
  return {ErrorCode::system, std::string(name ? name.get() : mangled) + ": " + thrown.what()};
}

Result<DeviceCapacity> capacity_of(const std::string& device) {
  const Result<Frameworks> frameworks = frameworks_on(device);
  // A framework passes on HIP's figures, which are wrong on an APU. Our back end asks the kernel.
  if (frameworks && device.starts_with("hip:") && find_device(device)) {
    return own_pools()->capacity(device);
  }
  return frameworks ? ask(frameworks->front(), &Framework::capacity, device) : frameworks.error();
}

Result<Holdings> holdings_on(const std::string& device) {
  const Result<Frameworks> frameworks = frameworks_on(device);
  if (!frameworks) {
    return frameworks.error();
  }
  Holdings sum;
  for (const std::shared_ptr<Framework>& framework : *frameworks) {
    const Result<Holdings> part = ask(framework, &Framework::holdings, device);
    if (!part) {
      return part.error();
    }
    sum.allocated_bytes += part->allocated_bytes;
    sum.reserved_bytes += part->reserved_bytes;
    sum.releasable_bytes += part->releasable_bytes;
    sum.peak_bytes += part->peak_bytes;
  }
  return sum;
}

Result<std::optional<std::uint64_t>> restart_peaks_on(const std::string& device) {
  const Result<Frameworks> frameworks = frameworks_on(device);
  if (!frameworks) {
    return frameworks.error();
  }
  std::optional<std::uint64_t> sum = 0;
  for (const std::shared_ptr<Framework>& framework : *frameworks) {
    const Result<std::optional<std::uint64_t>> part =
        ask(framework, &Framework::restart_peak, device);
    if (!part) {
      return part.error();
    }
    sum = sum && *part ? std::optional(*sum + **part) : std::nullopt;
  }
  return sum;
}

}  // namespace detail

void attach_framework(const std::shared_ptr<Framework>& framework) {
  detail::attached.add(framework);
}

Result<std::optional<std::string>> current_gpu() {
  for (const std::shared_ptr<Framework>& framework : detail::all_frameworks()) {
    Result<std::optional<std::string>> device = detail::ask(framework, &Framework::current_device);
    if (!device || *device) {
      return device;
    }
  }
  return std::optional<std::string>();
}

Status synchronize_gpus() {
  // A wait covers the whole device, so one framework's is enough.
  std::set<std::string> done;
  for (const std::shared_ptr<Framework>& framework : detail::all_frameworks()) {
    Result<std::vector<std::string>> devices = detail::ask(framework, &Framework::devices_in_use);
    if (!devices) {
      return devices.error();
    }
    if (done.empty()) {
      const Result<std::optional<std::string>> current =
          detail::ask(framework, &Framework::current_device);
      if (!current) {
        return current.error();
      }
      if (*current) {
        devices->push_back(**current);
      }
    }
    for (const std::string& device : *devices) {
      const bool is_new = done.insert(device).second;
      if (Status status =
              is_new ? detail::ask(framework, &Framework::synchronize, device) : Status();
          !status) {
        return status;
      }
    }
  }
  return done.empty() ? Error(ErrorCode::unavailable, "Error: there is no GPU") : Status();
}

}  // namespace ullage
