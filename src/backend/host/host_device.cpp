#include <sys/utsname.h>

#include <atomic>
#include <chrono>
#include <cstring>
#include <string>

#include "backend/device.hpp"
#include "backend/host/host_backend.hpp"

namespace ullage::detail {
namespace {

/// The host queues nothing, so a mark is reached as it is made.
class ClockReading final : public Timestamp {
 public:
  Result<bool> is_done() override { return true; }
  Status wait() override { return {}; }

  [[nodiscard]] Result<double> seconds_since(const Timestamp& earlier) const override {
    const auto& first = static_cast<const ClockReading&>(earlier);
    return std::chrono::duration<double>(time_ - first.time_).count();
  }

 private:
  const std::chrono::steady_clock::time_point time_ = std::chrono::steady_clock::now();
};

class HostQueues final : public Queues {
 public:
  Result<Stream> create_stream() override { return Stream{to_pointer(++streams_made_)}; }
  Result<StreamLife> admit_stream(Stream /*stream*/) override { return StreamLife::callers; }
  void release_stream(Stream /*stream*/) noexcept override {}
  Result<Fence> record(Stream /*stream*/) override { return finished_; }
  Status wait(Stream /*stream*/, DeviceEvent& event) override { return event.wait(); }
  Status synchronize(Stream /*stream*/) override { return {}; }
  Status synchronize_all() override { return {}; }

  Result<std::unique_ptr<Timestamp>> record_time(Stream /*stream*/) override {
    return {std::make_unique<ClockReading>()};
  }

 private:
  /// No driver's handle looks like these.
  std::atomic<Address> streams_made_ = kFirstOpaqueAddress;
  Fence finished_ = std::make_shared<ClockReading>();
};

class HostContext final : public DeviceContext {
 public:
  Queues& queues() noexcept override { return queues_; }
  [[nodiscard]] void* native_context() const noexcept override { return nullptr; }

  [[nodiscard]] bool reaches_mapped_files() const noexcept override { return true; }

  Result<Memory> open_memory(const MemoryRequest& request) override {
    if (request.kind != MemoryKind::device) {
      return Error(ErrorCode::unavailable,
                   "that kind of memory comes from a GPU's driver, so name the GPU as the device");
    }
    return Memory(std::make_unique<HostBackend>(HostOptions{.huge_pages = request.huge_pages}));
  }

  Status upload(std::span<const std::byte> from, Place to, Stream /*stream*/) override {
    std::memcpy(to_pointer(to.address()), from.data(), from.size());
    return {};
  }

  Status download(Place from, std::span<std::byte> to, Stream /*stream*/) override {
    std::memcpy(to.data(), to_pointer(from.address()), to.size());
    return {};
  }

  Status fill(Place place, Bytes size, std::byte value, Stream /*stream*/) override {
    std::memset(to_pointer(place.address()), std::to_integer<int>(value), size);
    return {};
  }

  Status copy(DeviceContext& /*source*/, Place from, Place to, Bytes size,
              Stream /*stream*/) override {
    std::memcpy(to_pointer(to.address()), to_pointer(from.address()), size);
    return {};
  }

  bool gains_from_staging(const std::byte* /*host*/) override { return false; }

 private:
  HostQueues queues_;
};

class HostDriver final : public DeviceDriver {
 public:
  [[nodiscard]] DeviceInfo describe() const override {
    utsname system{};
    ::uname(&system);
    DeviceInfo info;
    info.model = system.machine;
    info.driver = std::string(system.sysname) + " " + system.release;
    info.unified = true;
    info.is_cpu = true;
    return info;
  }

  /// The host has no driver to ask: `system` reads its figures.
  Result<DriverFigures> figures() override { return DriverFigures{.total = kUnlimited}; }

  Result<std::unique_ptr<DeviceContext>> open() override {
    return {std::make_unique<HostContext>()};
  }
};

}  // namespace

FoundDevices find_host() {
  std::vector<std::unique_ptr<DeviceDriver>> devices;
  devices.push_back(std::make_unique<HostDriver>());
  return devices;
}

}  // namespace ullage::detail
