/* The large blocks that the hooks take from the pool. */

#ifndef ULLAGE_INTEGRATIONS_MALLOC_LARGE_H
#define ULLAGE_INTEGRATIONS_MALLOC_LARGE_H

#include <stdint.h>

#include "adapters/private_api.h"

#define CALLER __builtin_return_address(0)

/* Each begins on a page, so one test clears nearly every other block. */
static inline bool may_be_large(const void* block) {
  return __builtin_expect(((uintptr_t)block & 4095U) == 0, 0);
}

/* Returns false if the request is for the next allocator. Otherwise `block` is NULL, with `errno`
 * set, only if it was refused. */
bool take_large(size_t size, size_t alignment, bool is_zeroed, const void* caller, void** block);

/* Gives 0 for any block that is not from the pool. */
size_t size_if_large(const void* block);

/* Returns false, and does nothing, for any block that is not from the pool. */
bool free_if_large(void* block);

/* `realloc`, for a block from the pool. */
void* resize_large(void* block, size_t size, const void* caller);

/* Whether this process's `malloc` uses the pool. */
bool serves_malloc(void);

#endif
