#pragma once

#include <cuda.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

namespace ullage::testing::driver_model {

/// Device memory is stored XOR this value, so that untouched pages read as poison at no cost.
constexpr std::byte kPoison{0xA5};

struct Range {
  std::uint64_t begin = 0;
  std::uint64_t size = 0;

  [[nodiscard]] std::uint64_t end() const { return begin + size; }
  [[nodiscard]] bool overlaps(Range other) const {
    return std::max(begin, other.begin) < std::min(end(), other.end());
  }
};

/// Anonymous pages of the host, which cost nothing until they are touched.
class Pages {
 public:
  Pages(std::size_t size, int protection, std::size_t alignment = 1);
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages();

  [[nodiscard]] Range range() const { return range_; }

 private:
  void* mapping_;
  std::size_t mapping_size_;
  Range range_;
};

struct Usage {
  std::uint64_t now = 0;
  std::uint64_t peak = 0;
};

/// Physical memory. It is charged to an account for as long as anything refers to it.
class Storage {
 public:
  Storage(std::size_t size, Usage& account);
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  ~Storage();

  [[nodiscard]] Range range() const { return pages_.range(); }

  CUmemAllocationProp properties{};
  int mappings = 0;
  int shared_file = -1;  ///< Through which another process maps it. The storage closes it.

 private:
  Pages pages_;
  Usage& account_;
};

/// Some addresses, and the storage behind them.
struct Footprint {
  struct Piece {
    Range stored;
    std::byte mask;
    std::shared_ptr<Storage> owner;  ///< Keeps a use after free from crashing the test.
  };

  Range range;
  std::vector<Piece> pieces;
  bool is_aliased = false;  ///< Whether some of the storage has a second address.

  /// Call this on the newer of the two, since only it knows of an alias made in between.
  [[nodiscard]] bool overlaps(const Footprint& older) const;

  void fill(std::byte value) const;
  void copy_from(const Footprint& source) const;
  void flip_last_byte() const;
};

}  // namespace ullage::testing::driver_model
