#pragma once

#include <optional>
#include <string>
#include <vector>

#include "doubles/strict_backend.hpp"
#include "pool/pool_core.hpp"

namespace ullage::testing {

struct ModelOptions {
  detail::Bytes budget = detail::kUnlimited;
  bool has_memory = false;  ///< Whether blocks can be written and read.

  /// Nothing may be refused that fits in this. Without it, a refusal is never held against the
  /// pool.
  std::optional<detail::Bytes> guaranteed{};
};

/// Drives a real pool beside a plain list of blocks, and throws at the first disagreement.
class PoolModel {
 public:
  PoolModel(StrictBackend& backend, const ModelOptions& options);
  PoolModel(const PoolModel&) = delete;
  PoolModel& operator=(const PoolModel&) = delete;
  ~PoolModel();

  /// Returns whether the pool met the request.
  bool allocate(detail::Request request);

  /// Frees one live block, if there is any, chosen by `choice`.
  void free(std::size_t choice);
  void free_all();

  void trim();
  void check();

  [[nodiscard]] detail::PoolCore& pool() { return pool_; }

 private:
  struct Live {
    Block block;
    unsigned char fill;
  };

  [[nodiscard]] detail::Bytes touched_bytes() const;

  StrictBackend& backend_;
  ModelOptions options_;
  detail::PoolCore pool_;
  std::vector<Live> blocks_;
  detail::Bytes live_peak_ = 0;
  std::uint64_t allocations_ = 0;
};

}  // namespace ullage::testing
