#include "backend/host/file_backend.hpp"

#include "backend/host/system_memory.hpp"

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
  // Without them, each small page faults again after it has been written to the disk.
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

}  // namespace ullage::detail
