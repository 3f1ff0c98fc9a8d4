/* The `malloc` family. A large block comes from the pool, and the rest is passed on. */

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "library.h"
#include "malloc/large.h"
#include "malloc/next.h"
#include "symbols.h"

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved. */

#define IS_LARGE(size) __builtin_expect((size) >= ULLAGE_LARGE_BLOCK, 0)

/* Each rare case is a function of its own, so that the common one is a test and a jump. */
#define RARE static __attribute__((noinline, cold))

RARE void* large_malloc(size_t size, const void* caller) {
  void* block = NULL;
  return take_large(size, 0, false, caller, &block) ? block : next.malloc(size);
}

RARE void* large_calloc(size_t size, const void* caller) {
  void* block = NULL;
  return take_large(size, 0, true, caller, &block) ? block : next.calloc(1, size);
}

RARE void free_on_page(void* block) {
  if (!free_if_large(block)) {
    next.free(block);
  }
}

RARE void* large_realloc(void* block, size_t size, const void* caller) {
  if (size_if_large(block) != 0) {
    return resize_large(block, size, caller);
  }
  void* grown = NULL;
  const bool may_change_hands = size >= ULLAGE_LARGE_BLOCK && serves_malloc();
  const size_t old_size = may_change_hands && block != NULL ? next.usable_size(block) : 0;
  /* A block that was large already was left to the next allocator, which may not have to copy. */
  if (!may_change_hands || old_size >= 2 * ULLAGE_LARGE_BLOCK ||
      !take_large(size, 0, false, caller, &grown)) {
    return next.realloc(block, size);
  }
  if (grown != NULL && block != NULL) {
    memcpy(grown, block, old_size < size ? old_size : size);
    next.free(block);
  }
  return grown;
}

static inline void* reallocate(void* block, size_t size, const void* caller) {
  return IS_LARGE(size) || may_be_large(block) ? large_realloc(block, size, caller)
                                               : next.realloc(block, size);
}

static inline void* aligned(size_t alignment, size_t size, const void* caller,
                            void* (*otherwise)(size_t, size_t)) {
  void* block = NULL;
  return IS_LARGE(size) && alignment != 0 && take_large(size, alignment, false, caller, &block)
             ? block
             : otherwise(alignment, size);
}

ULLAGE_API void* malloc(size_t size) {
  return IS_LARGE(size) ? large_malloc(size, CALLER) : next.malloc(size);
}

ULLAGE_API void free(void* block) {
  if (may_be_large(block)) {
    free_on_page(block);
  } else {
    next.free(block);
  }
}

ULLAGE_API void* calloc(size_t count, size_t size) {
  size_t total = 0;
  return !__builtin_mul_overflow(count, size, &total) && IS_LARGE(total)
             ? large_calloc(total, CALLER)
             : next.calloc(count, size);
}

ULLAGE_API void* realloc(void* block, size_t size) {
  return reallocate(block, size, CALLER);
}

ULLAGE_API void* reallocarray(void* block, size_t count, size_t size) {
  size_t total = 0;
  if (__builtin_mul_overflow(count, size, &total)) {
    errno = ENOMEM;
    return NULL;
  }
  /* A program with an allocator of its own may define `realloc`, and not this. */
  return serves_malloc() ? reallocate(block, total, CALLER) : realloc(block, total);
}

ULLAGE_API void* memalign(size_t alignment, size_t size) {
  return aligned(alignment, size, CALLER, next.memalign);
}

ULLAGE_API void* aligned_alloc(size_t alignment, size_t size) {
  return aligned(alignment, size, CALLER, next.aligned_alloc);
}

ULLAGE_API void* valloc(size_t size) {
  return aligned((size_t)getpagesize(), size, CALLER, next.memalign);
}

ULLAGE_API void* pvalloc(size_t size) {
  const size_t page = (size_t)getpagesize();
  const size_t whole = size > SIZE_MAX - page ? SIZE_MAX : (size + page - 1) / page * page;
  return aligned(page, whole, CALLER, next.memalign);
}

ULLAGE_API int posix_memalign(void** block, size_t alignment, size_t size) {
  void* taken = NULL;
  if (!IS_LARGE(size) || alignment < sizeof(void*) ||
      !take_large(size, alignment, false, CALLER, &taken)) {
    return next.posix_memalign(block, alignment, size);
  }
  if (taken == NULL) {
    return ENOMEM;
  }
  *block = taken;
  return 0;
}

ULLAGE_API size_t malloc_usable_size(void* block) {
  const size_t size = size_if_large(block);
  return size != 0 ? size : next.usable_size(block);
}

ULLAGE_API int malloc_trim(size_t pad) {
  make_way();
  int (*original)(size_t) = NULL;
  return LINK(original, RTLD_NEXT, "malloc_trim") != NULL ? original(pad) : 0;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

void hooks_free(void* block) SAME_AS(free);
void* hooks_realloc(void* block, size_t size) SAME_AS(realloc);
