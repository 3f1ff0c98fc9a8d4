#include "process/caches.hpp"

#include <new>

#include "core/weak_list.hpp"

namespace ullage::detail {
namespace {

WeakList<Reclaimer>& caches = *new WeakList<Reclaimer>;

}  // namespace

void register_cache(const std::shared_ptr<Reclaimer>& cache) {
  caches.add(cache);
}

void release_caches(const DevicePool* pool) noexcept {
  try {
    for (const std::shared_ptr<Reclaimer>& cache : caches.living()) {
      cache->release(pool);
    }
  } catch (const std::bad_alloc&) {
    // The blocks stay where they are.
  }
}

}  // namespace ullage::detail
