#pragma once

#include_next <sys/mman.h>

#define MADV_FREE_REUSABLE 7
#define MINCORE_INCORE 0x1
#define MINCORE_PAGED_OUT 0x20
#define MINCORE_ANONYMOUS 0x80

void* darwin_mmap(void* start, size_t size, int protection, int flags, int descriptor,
                  off_t offset);
int darwin_munmap(void* start, size_t size);
int darwin_madvise(void* start, size_t size, int advice);
int darwin_mincore(void* start, size_t size, char* states);

#define mmap(...) darwin_mmap(__VA_ARGS__)
#define munmap(...) darwin_munmap(__VA_ARGS__)
#define madvise(...) darwin_madvise(__VA_ARGS__)
#define mincore(...) darwin_mincore(__VA_ARGS__)
