#include "adapters/pytorch/driver_table.hpp"

#include <algorithm>
#include <mutex>
#include <string_view>
#include <vector>

namespace ullage::detail {
namespace {

constinit std::optional<Imports> tables_library;
void** (*get_table)() = nullptr;
void (*edit_table)(const DriverTable&) = nullptr;

void** get_edited_table() {
  static constinit std::once_flag edited;
  void** entries = get_table();
  std::call_once(edited, [&] { edit_table(DriverTable(*tables_library, entries)); });
  return entries;
}

/// Releases have asked the runtime for the driver's functions, or have asked the loader.
std::vector<void*> addresses_of(const char* name, const Imports& pytorch) {
  constexpr unsigned kVersionThatPytorchAsksFor = 12000;
  std::vector<void*> addresses;
  int (*ask_runtime)(const char*, void**, unsigned, unsigned long long, int*) = nullptr;
  if (void* address = nullptr;
      std::string_view(name).starts_with("cu") &&
      pytorch.find("cudaGetDriverEntryPointByVersion", ask_runtime) &&
      ask_runtime(name, &address, kVersionThatPytorchAsksFor, 0, nullptr) == 0) {
    addresses.push_back(address);
  }
  for (const char* file : {"libcuda.so.1", "libnvidia-ml.so.1"}) {
    const std::optional<Imports> library = Imports::of(file);
    if (void* address = nullptr; library && library->find(name, address)) {
      addresses.push_back(address);
    }
  }
  return addresses;
}

}  // namespace

void DriverTable::edit_on_next_use(const Imports& pytorch, void (*edit)(const DriverTable&)) {
  tables_library = pytorch;
  edit_table = edit;
  pytorch.redirect("_ZN3c104cuda9DriverAPI3getEv", get_edited_table, get_table);
}

void** DriverTable::find_entry(const char* name) const {
  constexpr int kMostEntries = 96;
  const std::vector<void*> wanted = addresses_of(name, pytorch_);
  for (void** entry = entries_;
       entry < entries_ + kMostEntries && pytorch_.holds(static_cast<void*>(entry)); ++entry) {
    if (*entry != nullptr && std::find(wanted.begin(), wanted.end(), *entry) != wanted.end()) {
      return entry;
    }
  }
  return nullptr;
}

}  // namespace ullage::detail
