// The answers of the null CUPTI. PyTorch's profiler reports why it has no events from the device.

#include "common.hpp"

extern "C" int cuptiGetResultString(int /*result*/, const char** text) {
  return answer(text, "the simulated GPU has no CUPTI");
}
