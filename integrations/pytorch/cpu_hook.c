/* Takes over PyTorch's CPU tensors. `ullage run` preloads this into every process of a job.
 *
 * libc10 calls c10::alloc_cpu and c10::free_cpu through its symbol table, so defining them is
 * enough. This is C, and loads libullage only at the first tensor, for two reasons: programs
 * without PyTorch are left alone, and PyTorch's own C++ runtime is the one that gets loaded. */

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ullage/ullage.h"

#define ALLOC_CPU "_ZN3c109alloc_cpuEm"
#define FREE_CPU "_ZN3c108free_cpuEPv"
#define TORCH_CHECK_FAIL "_ZN3c106detail14torchCheckFailEPKcS2_jS2_"

ULLAGE_API void* alloc_cpu(size_t bytes) __asm__(ALLOC_CPU);
ULLAGE_API void free_cpu(void* address) __asm__(FREE_CPU);

typedef struct {
  ullage_pool* pool; /* NULL if libullage cannot serve this process. */
  __typeof__(&ullage_allocate) allocate;
  __typeof__(&ullage_free_address) free_address;
  __typeof__(&ullage_last_error) last_error;

  __typeof__(&alloc_cpu) torch_alloc;
  __typeof__(&free_cpu) torch_free;
  void (*torch_throw)(const char* function, const char* file, uint32_t line, const char* message);
} Links;

static _Atomic(const Links*) current_links;

static const char* library_path;

/* Read at once, because a script may clear its environment before its first tensor. */
__attribute__((constructor)) static void note_library_path(void) {
  const char* path = getenv("ULLAGE_RUN_LIBRARY"); /* NOLINT(concurrency-mt-unsafe) */
  library_path = path != NULL ? strdup(path) : NULL;
}

#define LINK(field, library, name) ((field) = (__typeof__(field))dlsym(library, name))

static void link_pytorch(Links* links) {
  /* Python loads it privately, so RTLD_NEXT would not find it. */
  void* c10 = dlopen("libc10.so", RTLD_LAZY | RTLD_NOLOAD);
  if (c10 != NULL) {
    LINK(links->torch_alloc, c10, ALLOC_CPU);
    LINK(links->torch_free, c10, FREE_CPU);
    LINK(links->torch_throw, c10, TORCH_CHECK_FAIL);
  }
}

/* Returns NULL, or what went wrong. */
static const char* link_ullage(Links* links) {
  /* A copy that the program has already loaded comes first, so that both share one pool. */
  void* library = dlopen(ULLAGE_SONAME, RTLD_NOW | RTLD_NOLOAD);
  if (library == NULL) {
    library = dlopen(library_path != NULL ? library_path : ULLAGE_SONAME, RTLD_NOW);
  }
  __typeof__(&ullage_pool_of_process) pool_of_process = NULL;
  if (library == NULL || !LINK(pool_of_process, library, "ullage_pool_of_process") ||
      !LINK(links->allocate, library, "ullage_allocate") ||
      !LINK(links->free_address, library, "ullage_free_address") ||
      !LINK(links->last_error, library, "ullage_last_error")) {
    return dlerror(); /* NOLINT(concurrency-mt-unsafe): it is per thread in glibc. */
  }
  return pool_of_process("host", &links->pool) == ULLAGE_OK ? NULL : links->last_error();
}

static const Links* get_links(void) {
  const Links* known = atomic_load_explicit(&current_links, memory_order_acquire);
  if (known != NULL) {
    return known;
  }
  /* Threads may race here, and reach the same pool. A lock could deadlock with the loader's. */
  Links* links = calloc(1, sizeof *links);
  if (links == NULL) {
    abort();
  }
  link_pytorch(links);
  const char* problem = link_ullage(links);
  if (!atomic_compare_exchange_strong(&current_links, &known, links)) {
    free(links);
    return known;
  }
  if (links->pool == NULL) {
    (void)fprintf(stderr, "ullage: this process keeps PyTorch's allocator, with no budget: %s\n",
                  problem);
  }
  return links;
}

static _Noreturn void throw_out_of_memory(const Links* links, size_t bytes) {
  /* Existing handlers match PyTorch's own words. */
  char message[1280];
  (void)snprintf(message, sizeof message,
                 "DefaultCPUAllocator: can't allocate memory: you tried to allocate %zu bytes. "
                 "Error code 12 (Cannot allocate memory)\nullage: %s",
                 bytes, links->pool != NULL ? links->last_error() : "no allocator was found");
  if (links->torch_throw != NULL) {
    links->torch_throw("alloc_cpu", "ullage", 0, message);
  }
  (void)fprintf(stderr, "%s\n", message);
  abort();
}

void* alloc_cpu(size_t bytes) {
  const Links* links = get_links();
  if (links->pool == NULL && links->torch_alloc != NULL) {
    return links->torch_alloc(bytes);
  }
  ullage_block block;
  if (links->pool == NULL || links->allocate(links->pool, bytes, NULL, 0, &block) != ULLAGE_OK) {
    throw_out_of_memory(links, bytes);
  }
  return block.data;
}

void free_cpu(void* address) {
  if (address == NULL) {
    return;
  }
  const Links* links = get_links();
  const ullage_status status = links->pool != NULL ? links->free_address(links->pool, address, NULL)
                                                   : ULLAGE_ERROR_FOREIGN_BLOCK;
  if (status == ULLAGE_ERROR_FOREIGN_BLOCK && links->torch_free != NULL) {
    links->torch_free(address);
  } else if (status != ULLAGE_OK && links->pool != NULL) {
    (void)fprintf(stderr, "ullage: %s\n", links->last_error());
  }
}
