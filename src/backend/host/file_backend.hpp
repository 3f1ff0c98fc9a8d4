#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "backend/backend.hpp"
#include "backend/host/host_backend.hpp"
#include "core/file.hpp"

namespace ullage::detail {

/// Pages of a file that has no name, at ordinary addresses. Each has its disk space before it is
/// mapped, so a full disk refuses a commit and never a store.
class FileBackend final : public Backend {
 public:
  static constexpr Bytes kPage = 2 * kMiB;

  /// `check_room` is asked only about a fork's copy.
  FileBackend(std::string folder, RoomCheck check_room)
      : folder_(std::move(folder)), check_room_(std::move(check_room)) {}

  [[nodiscard]] Capabilities capabilities() const noexcept override;
  [[nodiscard]] Bytes address_room() const override { return addresses_.address_room(); }

  Result<Address> reserve(Bytes size) override { return addresses_.reserve(size); }
  Status release(Range range) override { return addresses_.release(range); }
  Status commit(Range range) override;
  Status decommit(Range range) override;

  /// Any thread may use these pages already.
  Status allow_access_from(DeviceContext& /*peer*/) override { return {}; }

  [[nodiscard]] Bytes committed() const noexcept { return pages_.size() * kPage; }

  /// Starts writing dirty pages to the disk. With `waits`, the last such round finishes first.
  void write_back(bool waits) const noexcept;

  /// Copies the pages for the child, since both processes would otherwise map the same ones.
  void before_fork() noexcept;
  void after_fork(bool in_child) noexcept;

 private:
  /// Stands for the offset of a page that a fork put elsewhere.
  static constexpr Bytes kNotInFile = kUnlimited;

  /// Adds a run of pages at the front of `range`, and returns its size.
  Result<Bytes> add_pages(Range range);
  void forget_pages(Range range) noexcept;

  Status copy_to_file();
  Status copy_to_memory();
  void adopt_copy() noexcept;

  std::string folder_;
  RoomCheck check_room_;
  HostBackend addresses_{{.moves = MoveSupport::none}};
  std::optional<File> file_;

  /// The file is kept short, since `ulimit -f` counts its holes too.
  Bytes file_size_ = 0;
  std::set<Bytes> holes_;
  std::map<Address, Bytes> pages_;  ///< Each page's offset in the file.

  // During a fork, the child's pages in order of address: in a file, or failing that in memory.
  std::optional<File> copy_in_file_;
  Range copy_in_memory_;
};

}  // namespace ullage::detail
