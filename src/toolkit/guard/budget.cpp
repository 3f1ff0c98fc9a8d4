#include "ullage/budget.hpp"

#include <new>
#include <set>

#include <fmt/format.h>

#include "core/size_text.hpp"
#include "process/caches.hpp"
#include "process/device_pool.hpp"
#include "toolkit/figures/frameworks.hpp"

namespace ullage {
namespace {

using detail::BudgetFollower;
using detail::Bytes;

/// Where scopes overlap, the lowest holds. A `RecordsLock` guards it.
std::multiset<Bytes>& scoped_limits = *new std::multiset<Bytes>{detail::kUnlimited};

void remove_limit(Bytes limit) noexcept {
  {
    const detail::RecordsLock lock;
    scoped_limits.erase(scoped_limits.find(limit));
    BudgetFollower::scoped_limit = *scoped_limits.begin();
  }
  try {
    detail::for_every_pool([](detail::DevicePool& pool) { pool.follower().follow_scope(); });
  } catch (const std::bad_alloc&) {
    // The old limit stays until the next change.
  }
}

/// Fails, and changes nothing, if a pool cannot shrink that far.
Status add_limit(Bytes limit) {
  {
    const detail::RecordsLock lock;
    scoped_limits.insert(limit);
    BudgetFollower::scoped_limit = *scoped_limits.begin();
  }
  detail::release_caches(nullptr);
  Status status;
  detail::for_every_pool([&](detail::DevicePool& pool) {
    pool.follower().follow_scope();
    pool.idle().shrink_to_budget();
    if (const Bytes in_use = pool.inspect().resident(); in_use > limit) {
      status = Error(ErrorCode::invalid_argument,
                     fmt::format("a budget of {} is below the {} that is in use on {}",
                                 detail::format_size(limit), detail::format_size(in_use),
                                 pool.display_name()));
    }
  });
  if (!status) {
    remove_limit(limit);
  }
  return status;
}

}  // namespace

Result<ScopedBudget> ScopedBudget::create(std::uint64_t bytes) {
  if (bytes == 0 || bytes > detail::kMaxSize) {
    return Error(ErrorCode::invalid_argument,
                 fmt::format("a budget is from 1 to 2^63 - 1 bytes, not {}", bytes));
  }
  if (const Status status = add_limit(bytes); !status) {
    return status.error();
  }
  const auto lift = [bytes](void* /*nothing*/) { remove_limit(bytes); };
  return ScopedBudget(std::shared_ptr<void>(nullptr, lift));
}

Result<ScopedBudget> ScopedBudget::create(std::string_view size) {
  const Result<detail::Bytes> bytes = detail::parse_size(size);
  return bytes ? create(*bytes) : bytes.error();
}

}  // namespace ullage
