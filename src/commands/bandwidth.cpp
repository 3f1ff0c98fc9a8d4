#include <algorithm>
#include <array>
#include <chrono>
#include <functional>

#include <fmt/format.h>

#include "commands/devices.hpp"
#include "core/size_text.hpp"
#include "ullage/pool.hpp"

namespace ullage::commands {
namespace {

using detail::Bytes;
using detail::format_size;
using detail::kKiB;
using detail::kMiB;
using Clock = std::chrono::steady_clock;

constexpr std::array kUsualSizes = {4 * kKiB, 64 * kKiB, kMiB, 16 * kMiB, 256 * kMiB};

struct Route {
  enum class Direction { upload, download, on_device };

  Direction direction;
  bool is_pinned;
};

constexpr std::array kRoutes = {
    Route{Route::Direction::upload, true}, Route{Route::Direction::download, true},
    Route{Route::Direction::upload, false}, Route{Route::Direction::download, false},
    Route{Route::Direction::on_device, false}};

double median_seconds(const std::function<void()>& copy) {
  constexpr std::size_t kLeastRuns = 5;
  constexpr std::size_t kMostRuns = 201;
  constexpr std::chrono::milliseconds kLongestTime(60);

  // The first copy also takes the page faults.
  copy();
  std::vector<double> seconds;
  const Clock::time_point deadline = Clock::now() + kLongestTime;
  while (seconds.size() < kLeastRuns || (seconds.size() < kMostRuns && Clock::now() < deadline)) {
    const Clock::time_point start = Clock::now();
    copy();
    seconds.push_back(std::chrono::duration<double>(Clock::now() - start).count());
  }
  std::sort(seconds.begin(), seconds.end());
  return seconds[seconds.size() / 2];
}

/// The memory of one size's measurements. The pools go first, so they wait for the host's side.
class CopyRig {
 public:
  CopyRig(Device device, Bytes size)
      : device_(device),
        stream_(device.create_stream().value()),
        pageable_(size),
        pool_(Pool::create({.device = device.info().name}).value()),
        pinned_pool_(Pool::create({.device = device.info().name, .kind = MemoryKind::pinned})),
        first_(pool_.allocate(size, stream_).value()),
        second_(pool_.allocate(size, stream_).value()) {
    if (pinned_pool_ || pinned_pool_.error().code() != ErrorCode::unavailable) {
      pinned_ = {static_cast<std::byte*>(pinned_pool_.value().allocate(size).value().data()), size};
    }
  }

  /// Bytes per second, or nothing if the route needs pinned memory and the device has none.
  std::optional<double> measure(const Route& route, std::uint64_t seed) {
    const std::span<std::byte> host = route.is_pinned ? pinned_ : pageable_;
    if (host.empty()) {
      return std::nullopt;
    }
    const std::vector<std::byte> pattern = make_pattern(host.size(), seed);
    std::copy(pattern.begin(), pattern.end(), host.begin());
    const auto upload = [&] { finish(pool_.upload(host, first_, stream_)); };
    const auto copy = [&] { finish(pool_.copy(first_, second_, stream_)); };
    const auto download = [&] { finish(pool_.download(second_, host, stream_)); };

    // The bytes go round all three legs, and the route's own is timed.
    double seconds = 0;
    const auto go = [&](Route::Direction leg, const std::function<void()>& transfer) {
      if (leg == route.direction) {
        seconds = median_seconds(transfer);
      } else {
        transfer();
      }
    };
    go(Route::Direction::upload, upload);
    go(Route::Direction::on_device, copy);
    std::fill(host.begin(), host.end(), std::byte{});
    go(Route::Direction::download, download);
    must_match(pattern, host);
    return static_cast<double>(host.size()) / seconds;
  }

 private:
  void finish(const Status& queued) const {
    queued.throw_if_failed();
    device_.synchronize(stream_).throw_if_failed();
  }

  Device device_;
  HeldStream stream_;
  std::vector<std::byte> pageable_;
  Pool pool_;
  Result<Pool> pinned_pool_;
  Block first_;
  Block second_;
  std::span<std::byte> pinned_;
};

/// Whether a measurement leaves most of both memories alone.
bool fits(Device device, Bytes size) {
  constexpr Bytes kCopiesAtOnce = 5;
  const std::array both = {device, Device::open("host").value()};
  return std::all_of(both.begin(), both.end(), [&](Device either) {
    const Result<DeviceMemory> memory = either.memory();
    return !memory || size <= memory->free_bytes.value_or(memory->total_bytes) / kCopiesAtOnce;
  });
}

/// One entry for each route. Throws if a copy fails or changes a byte.
Json measure_routes(Device device, Bytes size) {
  constexpr std::array kDirections = {"host-to-device", "device-to-host", "device-to-device"};
  if (!fits(device, size)) {
    throw Error(ErrorCode::out_of_memory, "that needs five times as much free memory");
  }
  CopyRig rig(device, size);
  Json copies = Json::array();
  for (const Route& route : kRoutes) {
    const bool uses_host = route.direction != Route::Direction::on_device;
    const std::optional<double> rate = rig.measure(route, copies.size());
    copies.push_back(
        {{"direction", kDirections.at(static_cast<std::size_t>(route.direction))},
         {"host_memory", uses_host ? Json(route.is_pinned ? "pinned" : "pageable") : Json(nullptr)},
         {"size_bytes", size},
         {"bytes_per_second", or_null(rate)}});
  }
  return copies;
}

Json measure_device(Device device, const std::vector<Bytes>& named_sizes,
                    const Progress& progress) {
  const std::string& name = device.info().name;
  const std::span<const Bytes> sizes =
      named_sizes.empty() ? std::span<const Bytes>(kUsualSizes) : named_sizes;
  Json copies = Json::array();
  Json failure;
  for (const Bytes size : sizes) {
    progress(fmt::format("{}: copying {}", name, format_size(size)), copies.size(),
             sizes.size() * kRoutes.size());
    try {
      const Json measured = measure_routes(device, size);
      copies.insert(copies.end(), measured.begin(), measured.end());
    } catch (const std::exception& error) {
      const auto* ours = dynamic_cast<const Error*>(&error);
      const bool is_too_large = ours != nullptr && ours->code() == ErrorCode::out_of_memory;
      // The usual sizes go only as far as the device does.
      if (!is_too_large || !named_sizes.empty() || copies.empty()) {
        failure = fmt::format("copying {}: {}", format_size(size), error.what());
      }
      break;
    }
  }
  return {{"name", name}, {"_model", device.info().model}, {"copies", copies}, {"error", failure}};
}

}  // namespace

Json bandwidth(const DeviceNames& names, const std::vector<Bytes>& sizes,
               const Progress& progress) {
  Json devices = Json::array();
  for (const Device& device : open_devices(names)) {
    devices.push_back(measure_device(device, sizes, progress));
  }
  return {{"schema", "ullage-bandwidth-v1"}, {"devices", devices}};
}

}  // namespace ullage::commands
