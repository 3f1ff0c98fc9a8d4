#include "common.hpp"

#include <atomic>
#include <cstdint>
#include <stdexcept>
#include <string>

void not_modelled(const char* feature) {
  throw std::runtime_error(std::string("the simulated GPU does not model ") + feature);
}

int create(void** handle) {
  static std::atomic<std::uintptr_t> last_handle;
  return answer(handle, reinterpret_cast<void*>(++last_handle));
}
