// A stand-in for libOpenCL.so.1 that passes calls on to PoCL, but is as unforgiving as the
// specification allows. It limits memory, holds work until it is flushed, fails the calls that it
// is told to, and notes these violations:
//
// - polling an event, or making another queue wait for it, before its queue is flushed;
// - unordered commands on one buffer, a parent and its sub-buffer, or overlapping sub-buffers,
//   where either writes. Queues, wait lists and waits by the host give order; polls and user
//   events do not. Vector clocks decide this, so a race is found on every run;
// - any command on an out-of-order queue;
// - a command on mapped bytes, unless both the command and the mapping only read;
// - ending a mapping that a read or write may still be using as its host memory;
// - releasing a mapped buffer, or using a released object; the call is also refused;
// - a call from the destructor of a global that is older than the first call.
//
// Work is held back with user events, on which PoCL 3.1's "basic" device deadlocks. Use its
// default, "pthread".

#pragma once

#include <CL/cl.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ullage::testing::opencl_double {

/// Takes "key=value,key=value", as does ULLAGE_OPENCL_DOUBLE at load. Other keys keep their values.
/// A bad setting aborts.
///
///   total_bytes           the device's memory
///   largest_buffer_bytes  the limit on one buffer
///   discrete              1 for a GPU with memory of its own
///   version               the device's OpenCL version, such as 1.1
///   amd_free_kib          the answer to AMD's query for free memory
///   nvidia                1 to have the UUID of the first device of NVML's double
void configure(std::string_view settings);

/// After `skip` more calls of `function`, the next `count` return `error` and change nothing.
/// This replaces any earlier plan for that function.
void fail(std::string_view function, cl_int error, int skip = 0, int count = 1);

/// After `skip` more commands of `function`, the next `count` are accepted and run, and then their
/// events report `status`. Commands that wait for those events are not affected.
void fail_at_completion(std::string_view function, cl_int status, int skip = 0, int count = 1);

/// Calls so far, failed ones included: of all functions if `function` is empty.
std::uint64_t calls(std::string_view function = {});

/// Callbacks that were set on events, and have yet to return.
int pending_callbacks();

/// The bytes that count against the device's memory.
std::uint64_t bytes_in_use();

/// Violations still untaken at exit are printed, and the process fails.
std::vector<std::string> take_violations();

/// A line for each unreleased "buffer", "sub-buffer", "event", "queue" or "context", which starts
/// with that word.
std::vector<std::string> leaks();

}  // namespace ullage::testing::opencl_double
