#include "job/counters.hpp"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <utility>

namespace ullage::detail {

static_assert(Count::is_always_lock_free, "the counts are shared between processes");

namespace {

std::string counters_path(const std::string& folder, const std::string& name) {
  return folder + "/" + name + CounterFile::kExtension;
}

}  // namespace

void note_first_time(Count& moment) noexcept {
  if (std::uint64_t never = 0; moment == never) {
    const std::chrono::nanoseconds now = std::chrono::steady_clock::now().time_since_epoch();
    moment.compare_exchange_strong(never, static_cast<std::uint64_t>(now.count()));
  }
}

void AddressTable::set(std::span<const Range> reserved) noexcept {
  for (std::size_t index = 0; index < ranges.size(); ++index) {
    ranges[index] = index < reserved.size() ? reserved[index] : Range{};
  }
  for (const Range range : reserved.subspan(std::min(reserved.size(), ranges.size()))) {
    ranges.back() = {std::min(ranges.back().begin, range.begin),
                     std::max(ranges.back().end, range.end)};
  }
}

LiveMirror* Counters::add_mirror(std::size_t device) noexcept {
  const std::uint64_t index = slots_used++;
  if (index >= slots.size()) {
    return nullptr;
  }
  slots[index].device = device;
  return &slots[index].live;
}

Counters::Live Counters::live_on(const DeviceCounters& device) const noexcept {
  Live sum;
  for (const Slot& slot : std::span(slots).first(std::min<Bytes>(slots_used, slots.size()))) {
    if (std::cmp_equal(slot.device.load(), &device - devices.data())) {
      sum.bytes += slot.live.bytes;
      sum.allocations += slot.live.allocations;
    }
  }
  return sum;
}

Result<CounterFile> CounterFile::create(const std::vector<std::string>& folders) {
  // A pid comes again after an exec, or in a long job.
  const auto now = std::chrono::steady_clock::now().time_since_epoch().count();
  const std::string name = std::to_string(::getpid()) + "-" + std::to_string(now);
  Result<CounterFile> file = map(folders.front(), name, File::Mode::create_new);
  for (std::size_t index = 1; file && index < folders.size(); ++index) {
    ::link(counters_path(folders.front(), name).c_str(),
           counters_path(folders[index], name).c_str());
  }
  return file;
}

Result<CounterFile> CounterFile::open(const std::string& folder, const std::string& name) {
  return map(folder, name, File::Mode::update);
}

Status CounterFile::copy(const std::string& path, Counters& counters) {
  const Result<File> file = File::open(path, File::Mode::read);
  if (!file) {
    return file.error();
  }
  const std::size_t size = file->read_at(0, {reinterpret_cast<char*>(&counters), sizeof counters});
  const bool is_unwritten = counters.version == 0;
  if (!is_unwritten && (counters.version != Counters::kVersion || size != sizeof counters)) {
    return Error(ErrorCode::bad_format, "it runs under another version of ullage");
  }
  return {};
}

bool CounterFile::is_abandoned(const std::string& folder, const std::string& name) {
  const Result<File> file = File::open(counters_path(folder, name), File::Mode::update);
  return file && file->try_lock();
}

void CounterFile::remove(const std::string& folder, const std::string& name) {
  ::unlink(counters_path(folder, name).c_str());
}

std::vector<std::string> CounterFile::list(const std::string& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    if (entry.path().extension() == kExtension) {
      names.push_back(entry.path().stem());
    }
  }
  return names;
}

Counters& CounterFile::counters() const noexcept {
  return *reinterpret_cast<Counters*>(window_.bytes().data());
}

CounterFile::CounterFile(std::string name, FileWindow window) noexcept
    : name_(std::move(name)), window_(std::move(window)) {}

Result<CounterFile> CounterFile::map(const std::string& folder, const std::string& name,
                                     File::Mode mode) {
  Result<File> file = File::open(counters_path(folder, name), mode);
  if (!file) {
    return file.error();
  }
  if (mode == File::Mode::create_new) {
    static_cast<void>(file->try_lock());
  }
  Result<FileWindow> window = file->map(0, sizeof(Counters));
  if (!window) {
    return window.error();
  }
  return CounterFile(name, std::move(*window));
}

}  // namespace ullage::detail
