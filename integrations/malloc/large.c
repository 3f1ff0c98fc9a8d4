#include "malloc/large.h"

#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <string.h>
#include <sys/auxv.h>

#include "library.h"
#include "malloc/libc_exports.h"
#include "malloc/next.h"

static bool is_serving;

/* The loader allocates thread-local data in the middle of changes that the pool would walk into. */
static struct {
  uintptr_t begin;
  uintptr_t size;
} loader;

static void find_loader(void) {
  loader.begin = getauxval(AT_BASE);
  if (loader.begin == 0) {
    return;
  }
  const Elf64_Ehdr* header =
      (const Elf64_Ehdr*)loader.begin; /* NOLINT(performance-no-int-to-ptr) */
  const Elf64_Phdr* segments = (const Elf64_Phdr*)((const char*)header + header->e_phoff);
  for (int index = 0; index < header->e_phnum; ++index) {
    if (segments[index].p_type == PT_LOAD) {
      loader.size = segments[index].p_vaddr + segments[index].p_memsz;
    }
  }
}

__attribute__((constructor)) static void start_serving(void) {
  const int error_number = errno;
  void* libc = dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD);
  find_loader();
  is_serving = libc != NULL && run_library_path() != NULL && can_stand_in_for_next(libc) &&
               guard_libc_exports(libc);
  errno = error_number;
}

bool serves_malloc(void) {
  return is_serving;
}

/* The pool makes system calls, but `malloc` is no cancellation point, and `free` keeps `errno`. */
typedef struct {
  int error_number;
  int cancel_state;
} CallersState;

static CallersState enter_pool(void) {
  CallersState state = {.error_number = errno};
  (void)pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state.cancel_state);
  return state;
}

static void leave_pool(CallersState state) {
  (void)pthread_setcancelstate(state.cancel_state, &state.cancel_state);
  errno = state.error_number;
}

bool take_large(size_t size, size_t alignment, bool is_zeroed, const void* caller, void** block) {
  if (!is_serving || (uintptr_t)caller - loader.begin < loader.size) {
    return false;
  }
  const CallersState state = enter_pool();
  const MallocCalls* pool = load_ullage();
  const bool is_served = pool != NULL && pool->allocate(size, alignment, is_zeroed, caller, block);
  leave_pool(state);
  if (is_served && *block == NULL) {
    errno = ENOMEM;
  }
  return is_served;
}

size_t size_if_large(const void* block) {
  const MallocCalls* pool = may_be_large(block) && block != NULL ? loaded_ullage() : NULL;
  return pool != NULL ? pool->size_of(block) : 0;
}

bool free_if_large(void* block) {
  if (size_if_large(block) == 0) {
    return false;
  }
  const CallersState state = enter_pool();
  loaded_ullage()->release(block);
  leave_pool(state);
  return true;
}

void* resize_large(void* block, size_t size, const void* caller) {
  if (size == 0) {
    free_if_large(block);
    return NULL;
  }
  void* resized = NULL;
  if (size >= ULLAGE_LARGE_BLOCK) {
    const CallersState state = enter_pool();
    resized = loaded_ullage()->resize(block, size, caller);
    leave_pool(state);
  }
  if (resized != NULL) {
    return resized;
  }
  if (size < ULLAGE_LARGE_BLOCK || !take_large(size, 0, false, caller, &resized)) {
    resized = next.malloc(size);
  }
  const size_t old_size = size_if_large(block);
  if (resized == NULL) {
    return size <= old_size ? block : NULL;
  }
  memcpy(resized, block, size < old_size ? size : old_size);
  free_if_large(block);
  return resized;
}
