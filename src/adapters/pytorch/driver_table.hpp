#pragma once

#include "adapters/pytorch/imports.hpp"

namespace ullage::detail {

/// PyTorch's `c10::cuda::DriverAPI`: the pointers through which it calls CUDA's driver and NVML.
/// Their order differs by release, so an entry is known by the function that it points at.
class DriverTable {
 public:
  /// Has `edit` run once, when PyTorch next uses the table. Filling it sooner would make driver
  /// calls that the program alone does not make.
  static void edit_on_next_use(const Imports& pytorch, void (*edit)(const DriverTable& table));

  DriverTable(const Imports& pytorch, void** entries) : pytorch_(pytorch), entries_(entries) {}

  /// Sets `original`, and sends PyTorch's calls of `name` to `replacement`. False if it has none.
  template <typename Function>
  bool redirect(const char* name, Function* replacement, Function*& original) const {
    void** entry = find_entry(name);
    if (entry != nullptr) {
      original = reinterpret_cast<Function*>(*entry);
      *entry = reinterpret_cast<void*>(replacement);
    }
    return entry != nullptr;
  }

 private:
  [[nodiscard]] void** find_entry(const char* name) const;

  Imports pytorch_;
  void** entries_;
};

}  // namespace ullage::detail
