#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

/// Steers and inspects a stand-in for Metal and the Objective-C runtime that forgives nothing.
///
/// Committed work runs only once something needs it, and in the least helpful order that Metal
/// allows. On one queue, a signal follows all earlier commands, a wait holds back all later ones,
/// and passes overlap unless they share a tracked buffer. Only events order two queues.
///
/// A call that breaks a rule is recorded as a violation, and does nothing. So is a race. Violations
/// that nobody has taken fail the process at exit. A selector that no class has ends it at once;
/// those of heaps are among them, since some GPUs have none.
namespace ullage::testing::metal_double {

/// Takes "key=value,key=value", as does the environment variable ULLAGE_METAL_DOUBLE. The keys are
/// the members of `Settings`, and sizes may end in KiB, MiB or GiB. Anything else aborts.
void configure(std::string_view settings);

/// Lets `skip` messages of a selector through, and then answers `count` with nil. This replaces any
/// earlier plan for that selector.
void give_nil(std::string_view selector, int skip = 0, int count = 1);

/// After `skip` more commits, the next `count` run nothing, signal nothing, and end with `code`.
void fail_commands(std::int64_t code, int skip = 0, int count = 1);

/// Encodes a compute pass that sets any bytes of a buffer, as a user's kernel would.
void encode_kernel(void* commands, void* buffer, std::uint64_t offset, std::uint64_t size,
                   std::uint8_t value);

/// Runs all committed work that can run. The host does not learn of it.
void run_all();

/// Committed commands that have yet to run.
std::size_t pending_work();

/// Messages of one selector, or of all.
std::uint64_t calls(std::string_view selector = {});

/// In buffers of every storage mode, those that only unfinished work keeps alive included.
std::uint64_t bytes_in_use(int device = 0);

std::vector<std::string> take_violations();

/// The class of each object that somebody still owns, such as "MTLBuffer". Devices are left out.
std::vector<std::string> leaks();

}  // namespace ullage::testing::metal_double
