/* The C interface of ullage.
 *
 * Every function is thread-safe. A struct that starts with `struct_size` may grow at its end in
 * later releases: zero it, set `struct_size` to its size, then set the fields that you need. */

#ifndef ULLAGE_ULLAGE_H
#define ULLAGE_ULLAGE_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C. */

#include <stddef.h>
#include <stdint.h>

#include "ullage/export.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Later releases may add more. */
typedef enum ullage_status {
  ULLAGE_OK = 0,
  ULLAGE_ERROR_INVALID_ARGUMENT = 1,
  ULLAGE_ERROR_OUT_OF_MEMORY = 2,
  ULLAGE_ERROR_FOREIGN_BLOCK = 3, /* a free of memory that the pool does not manage */
  ULLAGE_ERROR_INVALID_FREE = 4,  /* a double free, or a pointer into the middle of a block */
  ULLAGE_ERROR_UNAVAILABLE = 5,   /* no such device, or the library cannot serve this process */
  ULLAGE_ERROR_SYSTEM = 6,        /* the operating system or a driver refused a call */
  ULLAGE_ERROR_BAD_FORMAT = 7,    /* a file is not what it should be */
  ULLAGE_ERROR_INTERNAL = 8
} ullage_status;

typedef struct ullage_pool ullage_pool;

/* The driver's own stream handle; NULL is the default stream. */
typedef void* ullage_stream;

/* Names one allocation. Copy it freely, and free it once. All zeros is the empty block. */
typedef struct ullage_block {
  void* data;  /* NULL if the block is empty or its device has no addresses */
  size_t size; /* the bytes that were asked for */
  uint64_t opaque[3];
} ullage_block;

/* Huge pages are faster, but a block that is barely written takes more memory. Host only. */
#define ULLAGE_POOL_NO_HUGE_PAGES UINT64_C(1)

typedef struct ullage_pool_options {
  size_t struct_size;
  const char* device;    /* NULL: "host" */
  uint64_t budget_bytes; /* 0: only the device limits the pool */
  uint64_t flags;        /* ULLAGE_POOL_* */
} ullage_pool_options;

/* Resident is always live + idle + stranded. */
typedef struct ullage_statistics {
  size_t struct_size;
  uint64_t budget_bytes; /* 0: none */
  uint64_t live_bytes;   /* requested and not yet freed */
  uint64_t live_peak_bytes;
  uint64_t resident_bytes; /* the pool's pages on the device */
  uint64_t resident_peak_bytes;
  uint64_t idle_bytes;     /* in pages that no live block touches */
  uint64_t stranded_bytes; /* unused, but sharing a page with a live block */
  uint64_t live_blocks;
  uint64_t allocations;  /* successful ones, since the pool was made */
  uint64_t refusals;     /* requests that failed for want of memory */
  uint64_t driver_calls; /* calls that changed the pool's addresses or pages */
} ullage_statistics;

/* The library's version, such as "0.1.0". */
ULLAGE_API const char* ullage_version(void);

/* Why this thread's latest failed call failed. Valid until its next failure; never NULL. */
ULLAGE_API const char* ullage_last_error(void);

/* The driver's own code for that failure (errno on the host), or 0. */
ULLAGE_API int ullage_last_driver_code(void);

/* Makes a pool with its own budget. `options` may be NULL. */
ULLAGE_API ullage_status ullage_pool_create(const ullage_pool_options* options,
                                            ullage_pool** out_pool);

/* Opens the process's one shared pool for `device` (NULL: "host"). Under `ullage run` it is the
 * pool that tensors come from, and has the run's budget. */
ULLAGE_API ullage_status ullage_pool_of_process(const char* device, ullage_pool** out_pool);

/* Closes a handle; NULL is ignored. A pool from ullage_pool_create goes with it, and so do its
 * blocks. The process's shared pool and its blocks stay. */
ULLAGE_API void ullage_pool_close(ullage_pool* pool);

/* Allocates uninitialised memory for use on `stream`. Zero bytes give the empty block, as does a
 * failure. `alignment` is a power of two, or 0 for the device's own (64 bytes on the host). */
ULLAGE_API ullage_status ullage_allocate(ullage_pool* pool, size_t bytes, ullage_stream stream,
                                         size_t alignment, ullage_block* out_block);

/* Frees a block whose last use was queued on `stream`. A bad free is reported and ignored. */
ULLAGE_API ullage_status ullage_free(ullage_pool* pool, const ullage_block* block,
                                     ullage_stream stream);

/* The same, by the block's address; NULL is ignored. This form cannot notice a double free once
 * the address has been handed out again. */
ULLAGE_API ullage_status ullage_free_address(ullage_pool* pool, void* address,
                                             ullage_stream stream);

/* Gives every idle page back to the device. `out_bytes` may be NULL. */
ULLAGE_API ullage_status ullage_pool_trim(ullage_pool* pool, uint64_t* out_bytes);

/* Fills as much of `*statistics` as its `struct_size` covers. An older library zeroes the fields
 * that it does not know, and lowers `struct_size` to where they begin. */
ULLAGE_API ullage_status ullage_pool_statistics(ullage_pool* pool, ullage_statistics* statistics);

/* Checks all of the pool's records against each other. Its cost grows with the block count. */
ULLAGE_API ullage_status ullage_pool_check_invariants(ullage_pool* pool);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-*, readability-identifier-naming) */

#endif
