#include "trace/call_sites.hpp"

namespace ullage::detail::trace {
namespace {

/// Whether this thread has allocated with no Python below it, as autograd's own do. Any Python that
/// it calls later is still part of what another thread asked for.
thread_local bool works_for_another = false;

thread_local const std::vector<SourcePlace>* native_frames = nullptr;
thread_local const void* native_caller = nullptr;

}  // namespace

NativeSite::NativeSite(const void* caller, std::vector<SourcePlace> frames) noexcept
    : frames_(std::move(frames)) {
  native_caller = caller;
  native_frames = frames_.empty() ? nullptr : &frames_;
}

NativeSite::~NativeSite() {
  native_caller = nullptr;
  native_frames = nullptr;
}

const void* NativeSite::caller() noexcept {
  return native_caller;
}

Result<Id> CallSites::current(Id device, Writer& writer) {
  read_python_stack(frames_);
  works_for_another |= frames_.empty();
  Id& latest = latest_by_device_[device];

  Result<Id> site = Id{0};
  if (works_for_another && latest != 0) {
    site = define({.file = "", .line = 0, .function = "<another thread>"}, latest, writer);
  }
  for (auto frame = frames_.rbegin(); site && frame != frames_.rend(); ++frame) {
    site = site_of(*frame, *site, writer);
  }
  if (site && !works_for_another) {
    latest = *site;
  }
  if (native_frames != nullptr) {
    for (auto frame = native_frames->rbegin(); site && frame != native_frames->rend(); ++frame) {
      site = define(*frame, *site, writer);
    }
  }
  return site;
}

CallSites::KnownCode& CallSites::known_code(PythonFrame frame) {
  const CodeContents contents = contents_of(frame);
  KnownCode& known = codes_[frame.code];
  if (contents != CodeContents{known.file, known.function, known.line_table, known.first_line}) {
    known = {.file = std::string(contents.file),
             .function = std::string(contents.function),
             .line_table = std::string(contents.line_table),
             .first_line = contents.first_line,
             .sites = {}};
  }
  return known;
}

Result<Id> CallSites::site_of(PythonFrame frame, Id caller, Writer& writer) {
  KnownCode& code = known_code(frame);
  const std::pair key(caller, frame.offset);
  if (const auto known = code.sites.find(key); known != code.sites.end()) {
    return known->second;
  }
  const std::optional<SourcePlace> place = place_of(frame);
  Result<Id> site = place ? define(*place, caller, writer) : caller;
  if (site) {
    code.sites.emplace(key, *site);
  }
  return site;
}

Result<Id> CallSites::define(const SourcePlace& place, Id caller, Writer& writer) {
  std::tuple key(caller, place.line, place.file, place.function);
  if (const auto known = defined_.find(key); known != defined_.end()) {
    return known->second;
  }
  const Id id = defined_.size() + 1;
  const Status status = writer.write(CallSite{id, caller, place.file, place.line, place.function});
  if (!status) {
    return status.error();
  }
  defined_.emplace(std::move(key), id);
  return id;
}

}  // namespace ullage::detail::trace
