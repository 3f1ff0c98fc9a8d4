#pragma once

#include <memory>

#include <ullage/ullage.hpp>

namespace ullage::testing {

/// Sets every byte of a block, as a user's work would. Thread-safe.
class Writer {
 public:
  Writer() = default;
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  virtual ~Writer() = default;

  virtual Status write(const Pool& pool, const Block& block, std::byte value, Stream stream) {
    return pool.fill(block, value, stream);
  }
};

/// A real kernel, or a slow fill, where the suite has one for the device's driver.
std::unique_ptr<Writer> writer_for(Device device);

}  // namespace ullage::testing
