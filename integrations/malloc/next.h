/* The allocator that the process would have had without the hooks. */

#ifndef ULLAGE_INTEGRATIONS_MALLOC_NEXT_H
#define ULLAGE_INTEGRATIONS_MALLOC_NEXT_H

#include <stdbool.h>
#include <stddef.h>

/* Each may be called from the very start: the first call finds them all. */
typedef struct {
  void* (*malloc)(size_t size);
  void (*free)(void* block);
  void* (*calloc)(size_t count, size_t size);
  void* (*realloc)(void* block, size_t size);
  void* (*memalign)(size_t alignment, size_t size);
  void* (*aligned_alloc)(size_t alignment, size_t size);
  int (*posix_memalign)(void** block, size_t alignment, size_t size);
  size_t (*usable_size)(void* block);
} Allocator;

extern Allocator next;

/* Whether every `free` in this process comes through the hooks, and nothing that checks memory, or
 * that the program chose to link with, is behind them. Call it before the program starts. */
bool can_stand_in_for_next(void* libc);

/* The hooks' own two, whatever else the process calls by those names. */
void hooks_free(void* block);
void* hooks_realloc(void* block, size_t size);

#endif
