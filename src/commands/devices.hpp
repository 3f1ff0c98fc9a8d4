#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "commands/commands.hpp"
#include "ullage/device.hpp"

// What the commands about devices share.

namespace ullage::commands {

/// Throws `Error` if a name is not a usable device's.
std::vector<Device> open_devices(const DeviceNames& names);

/// Bytes that differ from place to place and from seed to seed, so that a misplaced copy shows.
std::vector<std::byte> make_pattern(std::size_t size, std::uint64_t seed);

/// Throws an error that names the first byte that differs.
void must_match(std::span<const std::byte> expected, std::span<const std::byte> seen);

}  // namespace ullage::commands
