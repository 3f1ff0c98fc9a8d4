// The C interface to pools.

#include <algorithm>
#include <climits>

#include "api/c_support.hpp"
#include "core/tags.hpp"
#include "core/version.hpp"
#include "ullage/tag.hpp"

namespace ullage::detail {
namespace {

SpillOptions spill_from_c(const ullage_pool_options& given) {
  SpillOptions spill;
  if (given.spill_limit_bytes != 0) {
    spill.limit_bytes = given.spill_limit_bytes;
  }
  if (given.spill_folder != nullptr) {
    spill.folder = given.spill_folder;
  }
  return spill;
}

Result<PoolOptions> from_c(const ullage_pool_options* given) {
  ullage_pool_options known{};
  if (given != nullptr) {
    const Status status =
        read_growable(given, std::as_writable_bytes(std::span(&known, 1)), "ullage_pool_options");
    if (!status) {
      return status.error();
    }
  }
  constexpr std::uint64_t kKnownFlags =
      ULLAGE_POOL_NO_HUGE_PAGES | ULLAGE_POOL_NO_VIRTUAL_MEMORY | ULLAGE_POOL_SPILL;
  if ((known.flags & ~kKnownFlags) != 0) {
    return Error(ErrorCode::invalid_argument, "flags has a bit that this libullage does not know");
  }
  PoolOptions options;
  if (known.device != nullptr) {
    options.device = known.device;
  }
  if (known.budget_bytes != 0) {
    options.budget_bytes = known.budget_bytes;
  }
  options.huge_pages = (known.flags & ULLAGE_POOL_NO_HUGE_PAGES) == 0;
  options.virtual_memory = (known.flags & ULLAGE_POOL_NO_VIRTUAL_MEMORY) == 0;
  options.kind = static_cast<MemoryKind>(std::min<std::uint64_t>(known.kind, INT_MAX));
  if ((known.flags & ULLAGE_POOL_SPILL) != 0) {
    options.spill = spill_from_c(known);
  } else if (known.spill_limit_bytes != 0 || known.spill_folder != nullptr) {
    return Error(ErrorCode::invalid_argument, "a spill limit or folder needs ULLAGE_POOL_SPILL");
  }
  return options;
}

ullage_block to_c(const Block& block) {
  return {block.data(),
          block.size(),
          {BlockAccess::address(block), BlockAccess::serial(block), BlockAccess::arena(block)}};
}

ullage_statistics to_c(const Statistics& figures) {
  return {.struct_size = sizeof(ullage_statistics),
          .budget_bytes = figures.budget_bytes.value_or(0),
          .live_bytes = figures.live_bytes,
          .live_peak_bytes = figures.live_peak_bytes,
          .resident_bytes = figures.resident_bytes,
          .resident_peak_bytes = figures.resident_peak_bytes,
          .idle_bytes = figures.idle_bytes,
          .stranded_bytes = figures.stranded_bytes,
          .live_blocks = figures.live_blocks,
          .allocations = figures.allocations,
          .refusals = figures.refusals,
          .driver_calls = figures.driver_calls,
          .pending_bytes = figures.pending_bytes,
          .cached_bytes = figures.cached_bytes,
          .spilled_bytes = figures.spilled_bytes,
          .spilled_peak_bytes = figures.spilled_peak_bytes,
          .paused_bytes = figures.paused_bytes};
}

}  // namespace
}  // namespace ullage::detail

using namespace ullage;
using namespace ullage::detail;

const char* ullage_version(void) {
  return kVersion;
}

const char* ullage_last_error(void) {
  return last_error_message();
}

int ullage_last_driver_code(void) {
  return last_driver_code();
}

ullage_status ullage_pool_create(const ullage_pool_options* options, ullage_pool** out_pool) {
  return make_handle(out_pool, "out_pool", [&] { return Pool::create(from_c(options).value()); });
}

ullage_status ullage_pool_of_process(const char* device, ullage_pool** out_pool) {
  return make_handle(out_pool, "out_pool",
                     [&] { return Pool::of_process(device != nullptr ? device : "host"); });
}

void ullage_pool_close(ullage_pool* pool) {
  delete pool;
}

ullage_status ullage_allocate(ullage_pool* pool, size_t bytes, ullage_stream stream,
                              size_t alignment, ullage_block* out_block) {
  return guarded([&] {
    required(out_block, "out_block") = {};
    const Result<Block> block = pool_of(pool).allocate(bytes, Stream{stream}, alignment);
    if (!block) {
      return fail(block.error());
    }
    *out_block = to_c(*block);
    return ULLAGE_OK;
  });
}

ullage_status ullage_free(ullage_pool* pool, const ullage_block* block, ullage_stream stream) {
  return guarded([&] { return to_c(pool_of(pool).deallocate(block_of(block), Stream{stream})); });
}

ullage_status ullage_free_address(ullage_pool* pool, void* address, ullage_stream stream) {
  return guarded([&] { return to_c(pool_of(pool).deallocate(address, Stream{stream})); });
}

ullage_status ullage_pool_trim(ullage_pool* pool, uint64_t* out_bytes) {
  return guarded([&] {
    const std::uint64_t released = pool_of(pool).trim();
    if (out_bytes != nullptr) {
      *out_bytes = released;
    }
    return ULLAGE_OK;
  });
}

ullage_status ullage_pool_statistics(ullage_pool* pool, ullage_statistics* statistics) {
  return guarded([&] {
    const ullage_statistics figures = to_c(pool_of(pool).statistics());
    return to_c(write_growable(std::as_bytes(std::span(&figures, 1)),
                               &required(statistics, "statistics"), "ullage_statistics"));
  });
}

ullage_status ullage_pool_check_invariants(ullage_pool* pool) {
  return guarded([&] { return to_c(pool_of(pool).check_invariants()); });
}

ullage_status ullage_set_tag(const char* tag, const char** out_previous) {
  return guarded([&] {
    const Tag previous = ThreadTag::exchange(tag != nullptr ? make_tag(tag).value() : kNoTag);
    if (out_previous != nullptr) {
      *out_previous = previous != kNoTag ? previous->c_str() : nullptr;
    }
    return ULLAGE_OK;
  });
}

ullage_status ullage_pause(const char* tag, int keep, uint64_t* out_bytes) {
  return guarded([&] {
    const WhilePaused contents = keep != 0 ? WhilePaused::keep : WhilePaused::discard;
    const std::uint64_t released = ullage::pause(&required(tag, "tag"), contents).value();
    if (out_bytes != nullptr) {
      *out_bytes = released;
    }
    return ULLAGE_OK;
  });
}

ullage_status ullage_resume(const char* tag) {
  return guarded([&] { return to_c(resume(&required(tag, "tag"))); });
}
