#include "doubles/cuda/settings.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>

#include "doubles/cuda/rules.hpp"
#include "doubles/settings_text.hpp"

namespace ullage::testing::driver_model {
namespace {

constexpr auto kKeys = std::to_array<SettingKey<Settings>>({
    {"devices", &Settings::devices},
    {"total_bytes", &Settings::total_bytes},
    {"context_bytes", &Settings::context_bytes},
    {"other_process_bytes", &Settings::other_process_bytes},
    {"driver_version", &Settings::driver_version},
    {"init_error", &Settings::init_error},
    {"granularity", &Settings::granularity},
    {"recommended_granularity", &Settings::recommended_granularity},
    {"virtual_memory", &Settings::virtual_memory},
    {"broken_virtual_memory", &Settings::broken_virtual_memory},
    {"host_pages", &Settings::host_pages},
    {"pageable_access", &Settings::pageable_access},
    {"integrated", &Settings::integrated},
    {"managed", &Settings::managed},
    {"peer_access", &Settings::peer_access},
    {"posix_fd", &Settings::posix_fd},
    {"fabric", &Settings::fabric},
    {"rdma", &Settings::rdma},
    {"broken_rdma", &Settings::broken_rdma},
    {"hidden_free_bytes", &Settings::hidden_free_bytes},
    {"seed", &Settings::seed},
    {"nvml_init_error", &Settings::nvml_init_error},
    {"nvml_pid_offset", &Settings::nvml_pid_offset},
    {"nvml_usage_unavailable", &Settings::nvml_usage_unavailable},
    {"nvml_list_error", &Settings::nvml_list_error},
    {"nvml_one_pid", &Settings::nvml_one_pid},
    {"nvml_mps", &Settings::nvml_mps},
    {"nvml_other_processes", &Settings::nvml_other_processes},
    {"corrupt_copies", &Settings::corrupt_copies},
});

}  // namespace

Settings Settings::from_environment() {
  Settings settings;
  if (const char* text = std::getenv("ULLAGE_CUDA_DOUBLE")) {  // NOLINT(concurrency-mt-unsafe)
    settings.apply(text);
  }
  // The devices are all alike, so only the length of the list matters.
  if (const char* text = std::getenv("CUDA_VISIBLE_DEVICES")) {  // NOLINT(concurrency-mt-unsafe)
    const std::string_view list = text;
    const auto commas = static_cast<std::uint64_t>(std::ranges::count(list, ','));
    const bool is_empty = list.empty() || list.starts_with('-');
    settings.devices = std::min(settings.devices, is_empty ? 0 : commas + 1);
  }
  return settings;
}

void Settings::apply(std::string_view text) {
  for_each_setting(text, [this](std::string_view name, std::uint64_t number) {
    return assign_setting(*this, kKeys, name, number);
  });
  if (devices > kMaxDevices || !std::has_single_bit(granularity)) {
    abort_test("impossible settings", text);
  }
}

}  // namespace ullage::testing::driver_model
