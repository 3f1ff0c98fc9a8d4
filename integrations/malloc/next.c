#include "malloc/next.h"

#include <errno.h>
#include <link.h>

#include "symbols.h"

static bool find_next(void);

static void* first_malloc(size_t size) {
  return find_next() ? next.malloc(size) : NULL;
}

static void first_free(void* block) {
  if (find_next()) {
    next.free(block);
  }
}

static void* first_calloc(size_t count, size_t size) {
  return find_next() ? next.calloc(count, size) : NULL;
}

static void* first_realloc(void* block, size_t size) {
  return find_next() ? next.realloc(block, size) : NULL;
}

static void* first_memalign(size_t alignment, size_t size) {
  return find_next() ? next.memalign(alignment, size) : NULL;
}

static void* first_aligned_alloc(size_t alignment, size_t size) {
  return find_next() ? next.aligned_alloc(alignment, size) : NULL;
}

static int first_posix_memalign(void** block, size_t alignment, size_t size) {
  return find_next() ? next.posix_memalign(block, alignment, size) : ENOMEM;
}

static size_t first_usable_size(void* block) {
  return find_next() ? next.usable_size(block) : 0;
}

Allocator next = {first_malloc,   first_free,          first_calloc,         first_realloc,
                  first_memalign, first_aligned_alloc, first_posix_memalign, first_usable_size};

/* An old `dlsym` calls `calloc`, and copes if that fails. No thread can start before the first
 * allocation, so this needs no lock. */
static bool find_next(void) {
  static volatile bool is_looking;
  if (is_looking) {
    return false;
  }
  is_looking = true;
  Allocator found;
  LINK(found.malloc, RTLD_NEXT, "malloc");
  LINK(found.free, RTLD_NEXT, "free");
  LINK(found.calloc, RTLD_NEXT, "calloc");
  LINK(found.realloc, RTLD_NEXT, "realloc");
  LINK(found.memalign, RTLD_NEXT, "memalign");
  LINK(found.aligned_alloc, RTLD_NEXT, "aligned_alloc");
  LINK(found.posix_memalign, RTLD_NEXT, "posix_memalign");
  LINK(found.usable_size, RTLD_NEXT, "malloc_usable_size");
  next = found;
  is_looking = false;
  return true;
}

/* Present only in the build that goes before a preloaded allocator. */
__attribute__((weak, visibility("hidden"))) extern const bool covers_preloaded_allocator;

__attribute__((weak)) extern size_t sanitizers_size_of(const void* block) __asm__(
    "__sanitizer_get_allocated_size");

/* A program may have only a stub for a function, whose address then stands for it everywhere. */
static bool resolves_to_hooks(const char* name, const void* ours) {
  const void* function = dlsym(RTLD_DEFAULT, name);
  Dl_info place;
  const Elf64_Sym* symbol = NULL;
  return function == ours || (dladdr1(function, &place, (void**)&symbol, RTLD_DL_SYMENT) != 0 &&
                              symbol != NULL && symbol->st_shndx == SHN_UNDEF);
}

static bool are_in_one_library(const void* first, const void* second) {
  Dl_info places[2];
  return dladdr(first, &places[0]) != 0 && dladdr(second, &places[1]) != 0 &&
         places[0].dli_fbase == places[1].dli_fbase;
}

bool can_stand_in_for_next(void* libc) {
  if (next.malloc == first_malloc) {
    find_next();
  }
  if (sanitizers_size_of != NULL || !resolves_to_hooks("free", hooks_free) ||
      !resolves_to_hooks("realloc", hooks_realloc)) {
    return false;
  }
  return next.malloc == dlsym(libc, "malloc") ||
         (&covers_preloaded_allocator != NULL && are_in_one_library(next.malloc, next.usable_size));
}
