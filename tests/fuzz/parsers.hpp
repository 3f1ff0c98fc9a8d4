#pragma once

#include <string_view>

/// Each gives any bytes to one parser, and aborts if what comes out breaks a promise.
namespace ullage::testing {

void fuzz_snapshot(std::string_view bytes);
void fuzz_trace(std::string_view bytes);
void fuzz_log(std::string_view bytes);

}  // namespace ullage::testing
