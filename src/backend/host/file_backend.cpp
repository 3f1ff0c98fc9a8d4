#include "backend/host/file_backend.hpp"

#include <cstring>
#include <new>

#include "backend/host/system_memory.hpp"
#include "core/log.hpp"

namespace ullage::detail {

Capabilities FileBackend::capabilities() const noexcept {
  // A page that is given up must be faulted in again, and disk space is cheap.
  return {.alignment = addresses_.capabilities().alignment,
          .small_page = kPage,
          .large_page = kPage,
          .recycling_is_cheap = false,
          .moves_pages = false};
}

Status FileBackend::commit(Range range) {
  for (Range rest = range; !rest.empty();) {
    const Result<Bytes> added = add_pages(rest);
    if (!added) {
      os::make_vacant(range);
      forget_pages(range);
      return Error(ErrorCode::out_of_memory, added.error().what(), added.error().driver_code());
    }
    rest.begin += *added;
  }
  // Without huge pages, each small page faults again after it has been written to the disk.
  os::use_huge_pages(range, true);
  return {};
}

Status FileBackend::decommit(Range range) {
  if (const int error_number = os::make_vacant(range); error_number != 0) {
    return system_error("cannot give spilled pages back", error_number);
  }
  forget_pages(range);
  return {};
}

void FileBackend::write_back(bool waits) const noexcept {
  if (file_) {
    file_->write_back(waits);
  }
}

Result<Bytes> FileBackend::add_pages(Range range) {
  if (!file_) {
    Result<File> file = File::create_unnamed(folder_);
    if (!file) {
      return file.error();
    }
    file_ = std::move(*file);
  }
  const Bytes offset = holes_.empty() ? file_size_ : *holes_.begin();
  Bytes size = holes_.empty() ? range.size() : kPage;
  while (size < range.size() && holes_.contains(offset + size)) {
    size += kPage;
  }

  Status status = file_->take_space(offset, size);
  if (status) {
    status = file_->map_at(to_pointer(range.begin), offset, size);
  }
  if (!status) {
    // A full disk may have given some of it.
    file_->give_up_space(offset, size);
    return status.error();
  }
  holes_.erase(holes_.begin(), holes_.lower_bound(offset + size));
  file_size_ = std::max(file_size_, offset + size);
  for (Bytes done = 0; done < size; done += kPage) {
    pages_[range.begin + done] = offset + done;
  }
  return size;
}

void FileBackend::forget_pages(Range range) noexcept {
  auto page = pages_.lower_bound(range.begin);
  for (; page != pages_.end() && page->first < range.end; page = pages_.erase(page)) {
    if (page->second == kNotInFile) {
      continue;
    }
    file_->give_up_space(page->second, kPage);
    try {
      holes_.insert(page->second);
    } catch (const std::bad_alloc&) {
      // That part of the file is not used again.
    }
  }
}

// A private mapping would not do for the child: it would still see its parent's later writes.
void FileBackend::before_fork() noexcept {
  if (pages_.empty()) {
    return;
  }
  try {
    const Status on_disk = copy_to_file();
    if (on_disk || copy_to_memory()) {
      return;
    }
    say(std::string("a forked process gets no copy of what is spilled, and will crash if it "
                    "touches that: ") +
        on_disk.error().what());
  } catch (const std::bad_alloc&) {
    say("a forked process gets no copy of what is spilled: the heap is full");
  }
}

void FileBackend::after_fork(bool in_child) noexcept {
  if (in_child) {
    adopt_copy();
  }
  // The child has made its copy vacant already, a page at a time.
  if (!copy_in_memory_.empty() && in_child) {
    os::release(copy_in_memory_);
  } else if (!copy_in_memory_.empty()) {
    os::give_back_memory(copy_in_memory_);
  }
  copy_in_memory_ = {};
  copy_in_file_.reset();
}

Status FileBackend::copy_to_file() {
  Result<File> file = File::create_unnamed(folder_);
  Status status = file ? file->take_space(0, committed()) : file.error();
  const bool may_cache = check_room_(kRoomPerCachedByte * committed()).ok();
  Bytes offset = 0;
  for (auto page = pages_.begin(); status && page != pages_.end(); ++page) {
    const std::span bytes = bytes_of(Range::sized(page->first, kPage));
    status = may_cache ? file->write_at(offset, bytes) : file->write_through(offset, bytes);
    offset += kPage;
  }
  if (status) {
    copy_in_file_ = std::move(*file);
  }
  return status;
}

Status FileBackend::copy_to_memory() {
  const Status status = check_room_(committed());
  const Result<Range> memory = status ? os::take_memory(committed()) : status.error();
  if (!memory) {
    return memory.error();
  }
  copy_in_memory_ = *memory;
  Address to = memory->begin;
  for (const auto& [address, offset] : pages_) {
    std::memcpy(to_pointer(to), to_pointer(address), kPage);
    to += kPage;
  }
  return {};
}

void FileBackend::adopt_copy() noexcept {
  file_ = std::exchange(copy_in_file_, std::nullopt);
  file_size_ = file_ ? committed() : 0;
  holes_.clear();

  Bytes position = 0;
  for (auto& [address, offset] : pages_) {
    const Range page = Range::sized(address, kPage);
    offset = file_ ? position : kNotInFile;
    if (file_ && file_->map_at(to_pointer(address), offset, kPage)) {
      os::use_huge_pages(page, true);
    } else {
      // A crash is better than the parent's data.
      os::make_vacant(page);
      os::set_readable(page, false);
    }
    if (!copy_in_memory_.empty() && os::make_writable(page) == 0) {
      const Range copy = Range::sized(copy_in_memory_.begin + position, kPage);
      std::memcpy(to_pointer(address), to_pointer(copy.begin), kPage);
      os::make_vacant(copy);
    }
    position += kPage;
  }
}

}  // namespace ullage::detail
