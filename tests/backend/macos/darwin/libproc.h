#pragma once

#include <stdint.h>

#define PROC_PIDTASKINFO 4

struct proc_taskinfo {
  int32_t pti_threadnum;
};

int proc_pidinfo(int pid, int flavor, uint64_t argument, void* buffer, int size);
