/* What the hooks also need when they go before a preloaded allocator, such as jemalloc.
 *
 * The C++ runtime's `new` calls `malloc`, but an allocator has its own, which does not. These are
 * in a build of their own because they would override a `new` that one plug-in defines for itself.
 * A preloaded allocator has done that already. */

#include <stdatomic.h>
#include <stdlib.h>

#include "malloc/large.h"
#include "symbols.h"

const bool covers_preloaded_allocator = true;

static void* find_next_function(_Atomic(void*)* known, const char* name) {
  void* function = atomic_load_explicit(known, memory_order_relaxed);
  if (function == NULL) {
    function = dlsym(RTLD_NEXT, name);
    /* A child may have been started without the allocator. */
    function = function != NULL ? function : dlsym(dlopen("libstdc++.so.6", RTLD_LAZY), name);
    atomic_store_explicit(known, function, memory_order_relaxed);
  }
  return function;
}

/* Calls the next function of that name, which has the type of `ours`. */
#define PASS_ON(ours, name, ...) \
  static _Atomic(void*) known;   \
  return ((__typeof__(&(ours)))find_next_function(&known, name))(__VA_ARGS__)

/* Throws `std::bad_alloc`, if a C++ runtime is in sight. */
static void throw_bad_alloc(void) {
  void (*throw_it)(void) = NULL;
  if (LINK(throw_it, RTLD_DEFAULT, "_ZSt17__throw_bad_allocv") != NULL) {
    throw_it();
  }
}

/* Arguments that an operator does not have are never read, so one signature serves them all. */
#define NEW(name, alignment, may_throw)                                                     \
  ULLAGE_API void* new##name(size_t size, size_t second, size_t third) __asm__(#name);      \
  void* new##name(size_t size, size_t second, size_t third) {                               \
    void* block = NULL;                                                                     \
    if (size >= ULLAGE_LARGE_BLOCK && take_large(size, alignment, false, CALLER, &block)) { \
      if (block != NULL || !(may_throw)) {                                                  \
        return block;                                                                       \
      }                                                                                     \
      throw_bad_alloc();                                                                    \
    }                                                                                       \
    PASS_ON(new##name, #name, size, second, third);                                         \
  }

#define DELETE(name)                                                                     \
  ULLAGE_API void delete##name(void* block, size_t second, size_t third) __asm__(#name); \
  void delete##name(void* block, size_t second, size_t third) {                          \
    if (may_be_large(block) && free_if_large(block)) {                                   \
      return;                                                                            \
    }                                                                                    \
    PASS_ON(delete##name, #name, block, second, third);                                  \
  }

NEW(_Znwm, 0, true)
NEW(_Znam, 0, true)
NEW(_ZnwmRKSt9nothrow_t, 0, false)
NEW(_ZnamRKSt9nothrow_t, 0, false)
NEW(_ZnwmSt11align_val_t, second, true)
NEW(_ZnamSt11align_val_t, second, true)
NEW(_ZnwmSt11align_val_tRKSt9nothrow_t, second, false)
NEW(_ZnamSt11align_val_tRKSt9nothrow_t, second, false)

DELETE(_ZdlPv)
DELETE(_ZdaPv)
DELETE(_ZdlPvm)
DELETE(_ZdaPvm)
DELETE(_ZdlPvRKSt9nothrow_t)
DELETE(_ZdaPvRKSt9nothrow_t)
DELETE(_ZdlPvSt11align_val_t)
DELETE(_ZdaPvSt11align_val_t)
DELETE(_ZdlPvmSt11align_val_t)
DELETE(_ZdaPvmSt11align_val_t)
DELETE(_ZdlPvSt11align_val_tRKSt9nothrow_t)
DELETE(_ZdaPvSt11align_val_tRKSt9nothrow_t)

/* An allocator's other ways to free or grow what `malloc` gave. Libraries such as BoringSSL and
 * folly use them wherever they find them. */

#define FREE(name)                    \
  ULLAGE_API void name(void* block) { \
    free(block);                      \
  }

FREE(cfree)
FREE(free_sized)
FREE(free_aligned_sized)
FREE(sdallocx)

ULLAGE_API size_t xallocx(void* block, size_t size, size_t extra, int flags) {
  const size_t current = size_if_large(block);
  if (current != 0) {
    return current;
  }
  PASS_ON(xallocx, "xallocx", block, size, extra, flags);
}
