#include "launcher/working_set.hpp"

#include "process/device_state.hpp"
#include "process/devices.hpp"

namespace ullage::cli {

Result<detail::Bytes> metal_working_set() {
  const Result<detail::DeviceState*> device = detail::find_device("metal:0");
  const Result<detail::OpenDevice*> open = device ? (*device)->open() : device.error();
  if (!open) {
    return open.error();
  }
  return (*open)->context->default_budget().value();
}

}  // namespace ullage::cli
