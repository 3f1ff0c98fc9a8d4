#ifndef ULLAGE_INTEGRATIONS_MALLOC_LIBC_EXPORTS_H
#define ULLAGE_INTEGRATIONS_MALLOC_LIBC_EXPORTS_H

#include <stdbool.h>

/* Makes the C library's own `free`, `realloc` and `malloc_usable_size` know the pool's blocks, for
 * whoever looks them up from now on. Returns false if that is not allowed.
 *
 * Preloading does not reach a library that is opened with RTLD_DEEPBIND, nor a call such as
 * `ctypes.CDLL("libc.so.6").free`. Either may be handed a block that came from the hooks. */
bool guard_libc_exports(void* libc);

#endif
