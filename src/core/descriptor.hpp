#pragma once

#include "core/bytes.hpp"

/// The calls on an open file that differ between systems.
namespace ullage::detail::os {

/// Leaves a harmless mark that tells our opening of a file from the program's own.
void mark_as_ours(int descriptor) noexcept;
bool is_marked_as_ours(int descriptor) noexcept;

/// Takes disk space for a part of the file, which grows to cover it. Returns 0 or an `errno`.
int take_disk_space(int descriptor, Bytes offset, Bytes size) noexcept;

/// Gives back the disk space of a part of the file, where the file system can.
void give_up_disk_space(int descriptor, Bytes offset, Bytes size) noexcept;

/// Opens a file that never has a name, or returns -1. Not every file system has them.
int open_unnamed(const char* folder) noexcept;

/// Whether the file is in tmpfs or the like.
bool is_in_memory(int descriptor) noexcept;

/// Asks that writes go where the space was taken, on a file system that would copy instead.
void write_in_place(int descriptor) noexcept;

/// Starts writing dirty pages. With `waits`, the writes that were under way finish first.
void write_back(int descriptor, bool waits) noexcept;

}  // namespace ullage::detail::os
