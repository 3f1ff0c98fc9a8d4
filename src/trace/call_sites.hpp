#pragma once

#include <map>
#include <string>
#include <tuple>
#include <unordered_map>
#include <utility>
#include <vector>

#include "trace/python_stack.hpp"
#include "trace/writer.hpp"

namespace ullage::detail::trace {

/// While it lives, this native code is the site of the thread's allocations. Its `frames`, which
/// are innermost first, are found in advance, since that is not safe under a pool's lock.
class NativeSite {
 public:
  NativeSite(const void* caller, std::vector<SourcePlace> frames) noexcept;
  NativeSite(const NativeSite&) = delete;
  NativeSite& operator=(const NativeSite&) = delete;
  ~NativeSite();

  /// The calling thread's native call site, or null.
  [[nodiscard]] static const void* caller() noexcept;

 private:
  std::vector<SourcePlace> frames_;
};

/// Gives ids to call stacks, and defines each in the trace when it first appears. Not
/// thread-safe.
class CallSites {
 public:
  /// The site of the calling thread, as it allocates on `device`. It is 0 if there is none.
  Result<Id> current(Id device, Writer& writer);

 private:
  /// A code object that has been seen. Its contents are copied, since its address may be reused.
  struct KnownCode {
    std::string file;
    std::string function;
    std::string line_table;
    int first_line = 0;
    std::map<std::pair<Id, int>, Id> sites;  ///< By caller and offset.
  };

  KnownCode& known_code(PythonFrame frame);
  Result<Id> site_of(PythonFrame frame, Id caller, Writer& writer);
  Result<Id> define(const SourcePlace& place, Id caller, Writer& writer);

  std::vector<PythonFrame> frames_;
  std::unordered_map<const void*, KnownCode> codes_;
  std::map<std::tuple<Id, std::uint64_t, std::string, std::string>, Id> defined_;
  std::unordered_map<Id, Id> latest_by_device_;
};

}  // namespace ullage::detail::trace
